package cluster

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/rke1test"
	"rke/pki"
)

func fromFixture[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openRKE1Fixture(t *testing.T) *Session { return openRKE1(t, rke1test.Own(t)) }

// openRKE1 is a session that has seen the cluster's hosts and has yet to learn from them.
func openRKE1(t *testing.T, c rke1test.Cluster) *Session {
	t.Helper()
	path := c.ConfigPath()
	file, _, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	file.KubernetesVersion = ""
	log := logrus.New()
	log.SetOutput(io.Discard)
	s := fromFixture(Open(file, Options{Paths: config.PathsFor(path), Log: log}))
	t.Cleanup(s.Close)
	for _, h := range s.world.Hosts {
		h.Unreachable, h.Prefix, h.Instances, h.Disk.Files = "", "/", fixtureInstances(c, h), fixtureFiles(c, h)
		s.world.Render(h)
	}
	return s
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
	s := openRKE1(t, c)
	w := s.world
	truth, stale := w.Record, w.Record
	stale.Issuer, stale.Audiences, stale.Encryption.Config = "other", "other", ""
	stale.Pinned.KubernetesVersion, stale.Pinned.PrefixPath, stale.EtcdVersion = "v1.30.1", "/opt/other", "v3.4.1"
	stale.Keys.Kube = fromFixture(pki.New(true, w.Now)).Kube
	w.SetRecord(stale, w.StateFile)

	if !fromFixture(s.learnFromRKE1()) {
		t.Error("the hosts' keys were not taken")
	}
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
			w := openRKE1(t, c).world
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
		s := openRKE1(t, c)
		for _, h := range s.world.Hosts {
			server := h.Instances[machine.APIServer]
			server.Image = "rancher/hyperkube:v1.25.16-rancher2"
			h.Instances[machine.APIServer] = server
		}
		_, err := s.learnFromRKE1()
		if err == nil || !strings.Contains(err.Error(), "1.26 (RKE v1.4), 1.27 (RKE v1.5), 1.28 (RKE v1.5)") {
			t.Errorf("got %v", err)
		}
	})
}

func TestASnapshotIsCheckedAgainstTheStateThatItHolds(t *testing.T) {
	rke1test.Clusters(t, func(t *testing.T, c rke1test.Cluster) {
		s := openRKE1(t, c)
		inFile := s.world.Record.Encryption.Config
		s.world.Record.Encryption.Config = "learnt from the hosts"
		if s.recordInFile().Encryption.Config != inFile {
			t.Error("the keys that are checked are not those in the zip")
		}
	})
}
