package config

import (
	"io"
	"strings"
	"testing"
)

// answers gives a line for each comma-separated answer.
func answers(text string) io.Reader {
	return strings.NewReader(strings.ReplaceAll(text, ",", "\n") + "\n")
}

func TestWizardTakesAnswersInRKE1Order(t *testing.T) {
	data, err := Wizard(answers("~/.ssh/k,2,"+
		"192.0.2.1,2222,own,root,y,n,y,one,10.0.0.1,,"+
		"192.0.2.2,,,,,n,y,n,,,/run/d.sock,"+
		"canal,,,rancher/hyperkube:v1.32.6-rancher1,,10.96.0.0/12,,,yes,a.yaml,no"), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	same(t, string(data), `kubernetes_version: v1.32.6
nodes:
  - address: 192.0.2.1
    port: "2222"
    internal_address: 10.0.0.1
    hostname_override: one
    user: root
    role: [controlplane, etcd]
    ssh_key_path: own
  - address: 192.0.2.2
    user: ubuntu
    role: [worker]
    docker_socket: /run/d.sock
ssh_key_path: ~/.ssh/k
services:
  kube-api:
    service_cluster_ip_range: 10.96.0.0/12
network:
  plugin: canal
addons_include:
  - a.yaml
`)
	clean(t, string(data))
}

func TestWizardAsksAgainAndAddsEtcd(t *testing.T) {
	var screen strings.Builder
	data, err := Wizard(answers(",,not a host,a,,,,,,y"+strings.Repeat(",", 13)), &screen)
	if err != nil {
		t.Fatal(err)
	}
	same(t, clean(t, string(data)).Nodes[0].Role, []string{RoleControlPlane, RoleWorker, RoleEtcd})
	same(t, strings.Count(screen.String(), "[+] SSH address of host 1 [none]: "), 2)
}

func TestWizardStopsWhenInputEnds(t *testing.T) {
	if data, err := Wizard(answers(",5000,a"), io.Discard); data != nil || err == nil {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestEmptyIsCleanOnceFilledIn(t *testing.T) {
	clean(t, strings.ReplaceAll(string(Empty()), `""`, "a"))
}
