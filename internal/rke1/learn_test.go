package rke1

import (
	"slices"
	"strings"
	"testing"
	"time"

	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/rke1test"
	"rke/pki"
)

// seen is a world that has read the cluster's hosts and has yet to learn from them.
func seen(t *testing.T, c rke1test.Cluster) *plan.World {
	t.Helper()
	w := &plan.World{Now: time.Now()}
	r, content, err := state.Load(config.PathsFor(c.ConfigPath()).State)
	if w.SetRecord(r, content); err != nil {
		t.Fatal(err)
	}
	resolve(t, w, c)
	for _, h := range w.Hosts {
		h.Unreachable, h.Prefix, h.Instances, h.Disk.Files = "", "/", fixtureInstances(c, h), fixtureFiles(c, h)
		w.Render(h)
	}
	return w
}

func resolve(t *testing.T, w *plan.World, c rke1test.Cluster) {
	t.Helper()
	file, _, err := config.Load(c.ConfigPath())
	if err == nil {
		file.KubernetesVersion = ""
		err = w.Resolve(*file)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func fromFixture[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fixtureInstances(rke1 rke1test.Cluster, h *plan.Host) map[string]machine.Instance {
	instances := map[string]machine.Instance{}
	for _, c := range rke1.Containers(h.Name()) {
		if name := c.Name[1:]; slices.Contains(machine.Components(), name) {
			instances[name] = machine.Instance{Running: true, Container: machine.Container{
				Name: name, Image: c.Config.Image, Binds: c.HostConfig.Binds,
				Entrypoint: c.Config.Entrypoint, Args: c.Config.Cmd,
			}}
		}
	}
	return instances
}

func fixtureFiles(c rke1test.Cluster, h *plan.Host) map[string]machine.File {
	files := map[string]machine.File{}
	for name, content := range c.Files(h.Name()) {
		files[name] = machine.File{Content: content}
	}
	return files
}

func TestTheHostsWinOverRKE1sState(t *testing.T) {
	rke1test.Clusters(t, testTheHostsWinOverRKE1sState)
}

func testTheHostsWinOverRKE1sState(t *testing.T, c rke1test.Cluster) {
	w := seen(t, c)
	truth, stale := w.Record, w.Record
	stale.Issuer, stale.Audiences, stale.Encryption.Config = "other", "other", ""
	stale.Pinned.KubernetesVersion, stale.Pinned.PrefixPath, stale.EtcdVersion = "v1.30.1", "/opt/other", "v3.4.1"
	stale.Keys.Kube = fromFixture(pki.New(true, w.Now)).Kube
	w.SetRecord(stale, w.StateFile)

	if !fromFixture(Learn(w)) {
		t.Error("the hosts' keys were not taken")
	}
	resolve(t, w, c)
	got := w.Record
	if got.Issuer != "rke" || got.Audiences != "unknown" || w.Config.KubernetesVersion != "v1.31.4" ||
		w.Config.PrefixPath != "/" || w.EtcdVersion().Minor != 5 {
		t.Errorf("got issuer %s, audience %s, %+v, etcd %s", got.Issuer, got.Audiences, got.Pinned, got.EtcdVersion)
	}
	if strings.TrimSpace(got.Encryption.Config) != strings.TrimSpace(truth.Encryption.Config) ||
		!got.Keys.Trusts(truth.Keys.Kube.Signer.Cert) || got.ID() != truth.ID() {
		t.Error("the keys are not those on the hosts")
	}
	if problems := disagreements(w); len(problems) > 0 {
		t.Errorf("got %q", problems)
	}
}

func TestAPIServersThatDifferStopATakeover(t *testing.T) {
	rke1test.Clusters(t, func(t *testing.T, c rke1test.Cluster) {
		for file, want := range map[string]string{
			"ssl/encryption.yaml":                    "secrets encryption",
			"ssl/kube-service-account-token-key.pem": "service-account keys",
		} {
			w := seen(t, c)
			w.Hosts[2].Disk.Files[file] = machine.File{Content: []byte("another")}
			got := disagreements(w)
			if len(got) != 1 || !strings.Contains(got[0], want) || !strings.Contains(got[0], "node3") {
				t.Errorf("with another %s: got %q", file, got)
			}
		}
	})
}

func TestAClusterOlderThanOursIsRefusedWithRKE1sSteps(t *testing.T) {
	rke1test.Clusters(t, func(t *testing.T, c rke1test.Cluster) {
		w := seen(t, c)
		for _, h := range w.Hosts {
			server := h.Instances[machine.APIServer]
			server.Image = "rancher/hyperkube:v1.25.16-rancher2"
			h.Instances[machine.APIServer] = server
		}
		_, err := Learn(w)
		if err == nil || !strings.Contains(err.Error(), "1.26 (RKE v1.4), 1.27 (RKE v1.5), 1.28 (RKE v1.5)") {
			t.Errorf("got %v", err)
		}
	})
}
