package services

import (
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/pki"
)

// memberLeaf is the member's certificate, which the snapshot agent shares. While the member moves it names the
// former addresses too, since peers also check the one that a connection comes from.
func (n node) memberLeaf() pki.Leaf {
	leaf := etcdLeaf(n.Node)
	leaf.SANs = subjectNames(leaf.SANs, n.FormerEtcdAddresses)
	return leaf
}

// etcdListenURLs has a member that moves also listen at those of its former addresses that its host still has.
func (n node) etcdListenURLs(port string) string {
	addresses := []string{etcdListenAddress(n.Node)}
	for _, former := range n.FormerEtcdAddresses {
		listen := etcdListenAddress(config.Node{Address: n.Node.Address, InternalAddress: former})
		isIt := func(a machine.Address) bool { return a.Prefix.Addr().String() == former }
		if listen == anyAddress || slices.ContainsFunc(n.System.Addresses, isIt) {
			addresses = append(addresses, listen)
		}
	}
	if slices.Contains(addresses, anyAddress) {
		addresses = []string{anyAddress}
	}
	for i, address := range addresses {
		addresses[i] = "https://" + net.JoinHostPort(address, port)
	}
	return strings.Join(addresses, ",")
}

// LocalClientURLOf is where a running member is reached from its host, whatever cluster.yml says of the node by now.
func LocalClientURLOf(member machine.Container, n config.Node) string {
	wanted := LocalClientURL(n)
	var reachable []string
	for listen := range strings.SplitSeq(EtcdSettingOf(member, "listen-client-urls"), ",") {
		u, err := url.Parse(listen)
		if err != nil || u.Scheme != "https" {
			continue
		}
		if _, err := netip.ParseAddr(u.Hostname()); err == nil {
			reachable = append(reachable, localURL("https", u.Hostname(), u.Port(), ""))
		}
	}
	if len(reachable) == 0 || slices.Contains(reachable, wanted) {
		return wanted
	}
	return reachable[0]
}
