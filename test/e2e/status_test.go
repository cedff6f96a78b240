//go:build e2e

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"rke/test/harness"
)

const statusSettings = harness.PlainFlannel + `private_registries: [{url: registry.example.test, user: me, password: ` + statusPassword + `}]
services: {scheduler: {extra_env: [GREETING=` + statusGreeting + `]}}
`

const statusPassword, statusGreeting = "correct-horse-battery", "only-in-the-environment"

type statusStory struct{ *harness.Cluster }

func TestStatusAndDoctor(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	s := statusStory{lab.Cluster(t, harness.Config{Nodes: harness.Nodes(harness.AllRoles, 1), Extra: statusSettings})}
	s.Up(t)
	harness.PlayScenes(t,
		harness.Scene{Name: "--update-only adds a worker", Play: s.addWorker},
		harness.Scene{Name: "a healthy cluster", Play: s.showHealth},
		harness.Scene{Name: "a name that only the hosts know", Play: s.fixHostsName},
		harness.Scene{Name: "a support bundle", Play: s.collectBundle},
		harness.Scene{Name: "the overlay is blocked", Play: s.blockOverlay},
		harness.Scene{Name: "a component and a host are down", Play: s.showFaults},
	)
}

func (s statusStory) addWorker(t *testing.T) {
	before := s.Lab.Containers(t, 1)
	s.SetNodes(t, s.Config.Nodes, harness.Nodes(harness.Worker, 2))
	s.PublishImages(t)
	s.Up(t, "--update-only")
	s.AwaitNodes(t, 1, 2)
	before.CheckKept(t, s.Lab.Containers(t, 1), "etcd", "kube-apiserver", "kubelet", "containerd", "kube-proxy")
}

func (s statusStory) showHealth(t *testing.T) {
	s.Up(t)
	s.RKE(t, "status").Says(t, "node1", "node2", "leader")
	s.RKE(t, "version").Says(t, "Server Version:", "v1.37.2")
}

func (s statusStory) fixHostsName(t *testing.T) {
	const name, address = "rancher.example.test", "192.0.2.7"
	for _, host := range s.Hosts("") {
		s.Lab.Host(host).Shell(t, "echo "+address+" "+name+" >>/etc/hosts")
	}
	var report struct {
		Problems []string
		DNSHosts map[string]string
	}
	result := s.Try(t, "doctor", "--resolve", name, "--output", "json").MustFail(t, "only the hosts'")
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || len(report.Problems) != 1 || report.DNSHosts[name] != address {
		t.Fatalf("the report is %+v (%v)", report, err)
	}
	s.WriteConfig(t, harness.Config{Nodes: s.Config.Nodes, Extra: statusSettings + "dns: {hosts: {" + name + ": " + address + "}}"})
	s.Up(t)
	s.RKE(t, "doctor", "--resolve", name)
	s.AwaitKubectl(t, "none", "-n", "kube-system", "get", "pods,services", "-l", "rke.io/doctor", "-o=go-template={{if not .items}}none{{end}}")
}

func (s statusStory) collectBundle(t *testing.T) {
	s.RKE(t, "support-bundle", "--file", "bundle.tar.gz")
	tar := func(flags string) harness.Result {
		return harness.Run(t, s.Lab.Command("tar", flags, s.Path("bundle.tar.gz"))).Must(t)
	}
	tar("-tzf").Says(t, "status.json", "hosts/node1/etcd.log", "hosts/node2/kubelet.log", "kubernetes/", "coredns")
	content := tar("-xzOf").Stdout
	for _, secret := range []string{statusPassword, statusGreeting, "PRIVATE KEY-----\n"} {
		if strings.Contains(content, secret) {
			t.Errorf("the bundle holds %q", secret)
		}
	}
}

func (s statusStory) blockOverlay(t *testing.T) {
	const rule = "INPUT -p udp --dport 8472 -j DROP"
	s.Lab.Host(2).Shell(t, "iptables -I "+rule)
	defer s.Lab.Host(2).Shell(t, "iptables -D "+rule)
	s.Try(t, "doctor").MustFail(t, "from node1 to node2")
}

func (s statusStory) showFaults(t *testing.T) {
	s.Lab.Host(1).Run(t, "docker", "stop", "kube-scheduler")
	s.Lab.Host(2).Cut(t)
	s.Try(t, "status").MustFail(t, "kube-scheduler", "node2", "timed out")
}
