package services

import (
	"net/netip"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

func TestAMovingMemberListensAtBothAddresses(t *testing.T) {
	const public, old, private = "192.0.2.1", "10.0.0.1", "10.1.0.1"
	for _, c := range []struct{ internal, former, listens, probed string }{
		{private, public, "https://0.0.0.0:2379", "https://127.0.0.1:2379"},
		{public, old, "https://0.0.0.0:2379", "https://127.0.0.1:2379"},
		{private, old, "https://10.1.0.1:2379,https://10.0.0.1:2379", "https://10.1.0.1:2379"},
		{private, "10.9.9.9", "https://10.1.0.1:2379", "https://10.1.0.1:2379"},
	} {
		n := node{Input: Input{
			Node: config.Node{Address: public, InternalAddress: c.internal}, FormerEtcdAddresses: []string{c.former},
			System: machine.System{Addresses: []machine.Address{{Prefix: netip.MustParsePrefix(old + "/24")}}},
		}}
		listens := n.etcdListenURLs("2379")
		probed := LocalClientURLOf(machine.Container{Args: []string{"--listen-client-urls=" + listens}}, n.Node)
		if listens != c.listens || probed != c.probed {
			t.Errorf("from %s to %s it listens at %s and is probed at %s", c.former, c.internal, listens, probed)
		}
	}
}
