package plan_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"rke/internal/pure/machine"
	"rke/pki"
)

const criDockerd = "unix:///var/run/cri-dockerd.sock"

var (
	rke1Keys  = sync.OnceValues(func() (pki.Bundle, error) { return pki.New(true, newSite().clock) })
	rke1Sites sync.Map
)

// withRKE1Cluster begins with a cluster that RKE1 made from the same file.
func withRKE1Cluster(t interface{ Fatalf(string, ...any) }, nodes string) *operator {
	o := newOperator(t, nodes)
	built, ok := rke1Sites.Load(nodes)
	if !ok {
		o.useRKE1Keys()
		o.mustFinish(faults{})
		o.file.settings = nil
		o.rewriteAsRKE1()
		built, _ = rke1Sites.LoadOrStore(nodes, o.site)
	}
	o.site, o.story = built.(*site).clone(), []string{"RKE1's cluster of " + nodes}
	return o
}

// useRKE1Keys gives a new cluster one CA for everything.
func (o *operator) useRKE1Keys() {
	keys, err := rke1Keys()
	if err != nil {
		o.fail("%v", err)
	}
	o.keys = &keys
	o.file.set("certificates.single_ca", "true")
}

// rewriteAsRKE1 leaves no record, no marks and no containerd, and has Docker run the pods.
func (o *operator) rewriteAsRKE1() {
	keys := o.record().Keys
	var state map[string]json.RawMessage
	err := json.Unmarshal(o.state, &state)
	if err == nil {
		o.state, err = json.Marshal(map[string]json.RawMessage{"currentState": state["currentState"]})
	}
	if err != nil {
		o.fail("%v", err)
	}
	for _, h := range o.servers {
		kubelet := h.containers[machine.Kubelet]
		if kubelet == nil {
			continue
		}
		h.files = maps.Clone(h.files)
		maps.DeleteFunc(h.files, func(path string, _ machine.File) bool {
			return path == machine.OwnerFile || path == machine.StateCopyFile || strings.Contains(path, "containerd")
		})
		for name, pair := range keys.Pairs() {
			if o.file.has(h.name, 'c') {
				h.files["ssl/"+name+".pem"] = machine.File{Content: []byte(pair.Cert), Mode: 0o600}
				h.files["ssl/"+name+"-key.pem"] = machine.File{Content: []byte(pair.Key), Mode: 0o600}
			}
		}
		delete(h.containers, machine.Containerd)
		for name, c := range h.containers {
			c.Labels = map[string]string{machine.NameLabel: name}
			if c.Image = "rancher/hyperkube:" + firstVersion + "-rancher1"; name == machine.Etcd {
				c.Image = "rancher/mirrored-coreos-etcd:v3.5.16"
			} else if name == machine.APIProxy || name == machine.Snapshots {
				c.Image = "rancher/rke-tools:v0.1.114"
			}
		}
		kubelet.Args = slices.Concat([]string{"--container-runtime-endpoint=" + criDockerd}, kubelet.Args)
		h.containers[machine.Sidekick] = &container{
			Container: machine.Container{Name: machine.Sidekick, RunOnce: true}, id: "sidekick-" + h.name, life: exited,
		}
		h.pods, h.images, h.logLinks = pods{}, map[string]bool{}, nil
	}
	o.react()
}
