//go:build soak

package soak

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"rke/test/harness"
)

// addressStory has three hosts with every role and two addresses. Their Nodes are named after the public ones.
type addressStory struct{ *harness.Cluster }

func TestAddressesChange(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 3)
	lab.Publish(t, harness.Busybox)
	config := harness.AllRolesOn(harness.PlainFlannel+echoAddon, 1, 2, 3)
	for i, node := range config.Nodes {
		lab.Host(node.Host).JoinPrivateNetwork(t)
		config.Nodes[i].Unnamed = true
	}
	// Each scene runs up first, so that the second builds its own start when it is played alone.
	s := addressStory{lab.Cluster(t, config)}
	harness.PlayScenes(t,
		harness.Scene{Name: "internal addresses are added", Play: s.addsInternalAddresses},
		harness.Scene{Name: "public addresses change", Play: s.changesPublicAddresses},
	)
}

// usePrivateNetwork writes the hosts' private addresses into cluster.yml, and returns them.
func (s addressStory) usePrivateNetwork(t *testing.T) []string {
	var addresses []string
	for i, node := range s.Config.Nodes {
		s.Config.Nodes[i].Internal = s.Lab.Host(node.Host).PrivateAddress()
		addresses = append(addresses, s.Config.Nodes[i].Internal)
	}
	s.WriteConfig(t, s.Config)
	return addresses
}

func (s addressStory) addsInternalAddresses(t *testing.T) {
	s.Up(t)
	awaitEcho(t, s.Cluster)
	etcd, writer := s.Lab.CheckEtcd(t, 1, 2, 3), s.StartWriter(t, 1, 2, 3)
	private := s.usePrivateNetwork(t)
	s.Up(t)

	writer.CheckGap(t, clientGap)
	if now := s.Lab.CheckEtcd(t, 1, 2, 3); now.ID != etcd.ID {
		t.Errorf("etcd's cluster was %x and is %x", etcd.ID, now.ID)
	}
	checkPeerAddresses(t, s.Lab.Host(1), private...)
	awaitAddresses(t, s.Kube, private...)
	checkSettled(t, s.Cluster)
}

func (s addressStory) changesPublicAddresses(t *testing.T) {
	private := s.usePrivateNetwork(t)
	s.Up(t)
	awaitEcho(t, s.Cluster)
	podRanges := func() map[string]string {
		ranges := map[string]string{}
		for _, node := range listNodes(t, s.At(private[0])) {
			ranges[internalIP(node)] += node.Spec.PodCIDR // a machine that is counted twice has two
		}
		return ranges
	}
	before, etcd := podRanges(), s.Lab.CheckEtcd(t, 1, 2, 3)
	writer := s.StartWriterAt(t, private...)
	dns := harness.StartMonitor(t, "an answer from the cluster's DNS", s.lookUpAPI)

	for i, node := range s.Config.Nodes {
		s.Config.Nodes[i].Address = s.Lab.Host(node.Host).Renumber(t)
	}
	s.WriteConfig(t, s.Config)
	for _, command := range []string{"plan", "up"} {
		if strings.Contains(s.RKE(t, command).Output, "no longer in cluster.yml") {
			t.Errorf("%s reports a host as removed", command)
		}
	}

	writer.CheckGap(t, clientGap)
	if now := podRanges(); !maps.Equal(now, before) {
		t.Errorf("the machines' pod ranges were %v and are %v", before, now)
	}
	if departed := s.Record(t).Departed; len(departed) > 0 {
		t.Errorf("the state lists %d hosts as removed", len(departed))
	}
	if now := s.Lab.CheckEtcd(t, 1, 2, 3); now.ID != etcd.ID {
		t.Errorf("etcd's cluster was %x and is %x", etcd.ID, now.ID)
	}
	awaitAddresses(t, s.Kube, private...)
	checkSettled(t, s.Cluster)
	dns.Check(t, clientGap)
}

// lookUpAPI asks the cluster's DNS Service from each host in turn, until one gets the answer.
func (s addressStory) lookUpAPI() error {
	var failures []error
	for host := 1; host <= 3; host++ {
		_, err := s.Lab.Host(host).Try("sh", "-c",
			"timeout 1 busybox nslookup -type=a kubernetes.default.svc.cluster.local 10.43.0.10 | grep -w 10.43.0.1")
		if err == nil {
			return nil
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func checkPeerAddresses(t *testing.T, host harness.Host, addresses ...string) {
	t.Helper()
	members, err := host.Etcdctl("member", "list")
	harness.NoError(t, err)
	for _, address := range addresses {
		if !strings.Contains(members, "https://"+address+":2380") {
			t.Errorf("no member of etcd is at %s:\n%s", address, members)
		}
	}
}

func TestOnlyEtcdHostMoves(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	lab.Publish(t, harness.Busybox)
	host, c := lab.Host(1), lab.Cluster(t, harness.AllRolesOn(harness.PlainFlannel+echoAddon, 1))
	c.Up(t)
	awaitEcho(t, c)
	// The API is away from the move until up has run, so no gap is too long. What was written must be kept.
	etcd, writer := lab.CheckEtcd(t, 1), c.StartWriter(t, 1)
	c.AwaitKubectl(t, "write-", "-n", writer.Namespace, "get", "configmaps", "-o=name")

	address := host.Renumber(t)
	c.SetNodes(t, []harness.Node{{Host: 1, Roles: harness.AllRoles, Address: address, Internal: address}})
	written := writer.Stop().Acknowledged
	for _, command := range []string{"plan", "up"} {
		if output := c.RKE(t, command).Output; strings.Contains(output, "--rebuild-etcd") {
			t.Errorf("%s advises setting the only copy of the data aside", command)
		}
	}

	if now := lab.CheckEtcd(t, 1); now.ID != etcd.ID || now.Members[1] != etcd.Members[1] {
		t.Errorf("etcd was %x and is %x", etcd, now)
	}
	checkPeerAddresses(t, host, address)
	c.Kubectl(t, append([]string{"-n", writer.Namespace, "get", "configmaps"}, written...)...)
	c.Namespace(t) // the kubeconfig leads to the new address, where writes are taken
	awaitAddresses(t, c.Kube, address)
	checkSettled(t, c)
}
