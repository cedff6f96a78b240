package plan_test

import (
	"errors"
	"maps"
	"regexp"
	"strings"

	"rke/internal/pure/machine"
)

// objects are what Kubernetes keeps in etcd.
type objects struct {
	nodes map[string]machine.Node
	// addons has the Kubernetes version that each was applied for.
	addons map[string]string
	// secretKeys are the encryption keys that some Secret may be stored with.
	secretKeys map[string]bool
}

var errNoAPI = errors.New("no API server answers")

func addonNames() []string { return []string{"network", "dns"} }

func newObjects() objects {
	return objects{nodes: map[string]machine.Node{}, addons: map[string]string{}, secretKeys: map[string]bool{}}
}

func (o objects) clone() objects {
	return objects{maps.Clone(o.nodes), maps.Clone(o.addons), maps.Clone(o.secretKeys)}
}

func (s *site) apiAnswers() bool { return len(s.serving(machine.APIServer)) > 0 }

// reactInAPI lets kubelets report, and the Nodes of silent ones lose their readiness.
func (s *site) reactInAPI() {
	if !s.apiAnswers() {
		return
	}
	for _, h := range s.servers {
		n, exists := s.api.nodes[h.name]
		kubelet := h.process(machine.Kubelet)
		reports := kubelet != nil && (s.healthy(h, machine.APIServer) || s.healthy(h, machine.APIProxy))
		switch {
		// A kubelet registers only as it starts, so a Node that is deleted under it stays deleted.
		case reports && (exists || !kubelet.registered):
			kubelet.registered = true
			n.Name, n.Heartbeat = h.name, s.clock
			n.Ready = s.api.addons["network"] != "" && h.containers[machine.Containerd] != nil
		case !exists:
			continue
		case h.down || h.containers[machine.Kubelet] == nil:
			n.Ready = false
		}
		s.api.nodes[h.name] = n
	}
}

func (s *site) addon(name, version string) machine.Addon {
	switch s.api.addons[name] {
	case "":
		return machine.Addon{Missing: []string{name}, NotReady: "it is missing"}
	case version:
		return machine.Addon{}
	}
	return machine.Addon{Changed: []string{name}}
}

var providerPattern = regexp.MustCompile(`secret"?: *"?([^\s"]+)|identity`)

// encryptionKeys are those that an API server reads with. It writes with the first.
func (c *container) encryptionKeys() []string {
	path, _ := strings.CutPrefix(c.flag("encryption-provider-config"), machine.ConfigDir+"/")
	if path == "" {
		return []string{"identity"}
	}
	return providerPattern.FindAllString(string(c.files[path].Content), -1)
}
