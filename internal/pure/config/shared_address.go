package config

import (
	"cmp"
	"net"
	"slices"
	"strings"
)

// Host is the address as cluster.yml has it. Use it for whatever goes on the network or into a certificate:
// once Identify has run, Address is the node's identity, and may end in a port.
func (n Node) Host() string {
	if host, _, err := net.SplitHostPort(n.Address); err == nil {
		return host
	}
	return n.Address
}

func (n Node) sshPort() string { return cmp.Or(strings.TrimLeft(n.Port, "0"), "22") }

// SameEndpoint reports whether two entries lead to one sshd.
func (n Node) SameEndpoint(other Node) bool {
	return n.sshPort() == other.sshPort() && sameHost(n.Host(), other.Host())
}

func sameHost(a, b string) bool {
	return strings.EqualFold(a, b) || strings.Contains(a, ":") && hostKey(a) == hostKey(b)
}

// Identify gives a copy in which nodes that share an address have their SSH port in it, so that no two are alike.
// known are the nodes of the state. None of them changes its identity because a neighbour comes or goes: the one
// that had the address to itself keeps it bare, and a newcomer never inherits it from a machine with a neighbour.
func Identify(nodes, known []Node) []Node {
	nodes = slices.Clone(nodes)
	groups, recorded := map[string][]*Node{}, map[string][]Node{}
	for i := range nodes {
		n := &nodes[i]
		n.Address = n.Host()
		groups[hostKey(n.Address)] = append(groups[hostKey(n.Address)], n)
	}
	for _, n := range known {
		recorded[hostKey(n.Host())] = append(recorded[hostKey(n.Host())], n)
	}
	for host, group := range groups {
		if len(group) == 1 && !slices.ContainsFunc(recorded[host], Node.hasPortInAddress) {
			continue
		}
		bare := bareHolder(group, recorded[host])
		for _, n := range group {
			if n != bare {
				n.Address = net.JoinHostPort(n.Address, n.sshPort())
			}
		}
	}
	return nodes
}

func (n Node) hasPortInAddress() bool { return n.Address != n.Host() }

// bareHolder finds the node that the state knows by the address alone: by its port or, if that has changed,
// by its name and internal address.
func bareHolder(group []*Node, recorded []Node) *Node {
	at := slices.IndexFunc(recorded, func(n Node) bool { return !n.hasPortInAddress() })
	if at < 0 {
		return nil
	}
	old := recorded[at]
	i := slices.IndexFunc(group, func(n *Node) bool {
		return n.Name() == old.Name() && n.InternalAddress == old.InternalAddress
	})
	if onItsPort := slices.IndexFunc(group, func(n *Node) bool { return n.SameEndpoint(old) }); i < 0 {
		i = onItsPort
	}
	if i < 0 {
		return nil
	}
	return group[i]
}

// checkSharedAddress requires that a node which has an earlier one's address is plainly another machine.
func (r *reader) checkSharedAddress(at place, nodes []Node, i int) {
	n, here := nodes[i], at.item(i)
	for j, other := range nodes[:i] {
		switch shares := sameHost(n.Address, other.Address); {
		case shares && n.SameEndpoint(other):
			r.fail(here.key("address"), "%s is also the address of the node on line %d; list a host once, "+
				"with all its roles, or give each machine behind this address its own port",
				quote(n.Address), at.item(j).line)
		case shares && sameHost(cmp.Or(n.InternalAddress, n.Address), cmp.Or(other.InternalAddress, other.Address)):
			r.fail(here.key("internal_address"), "must differ from that of the node on line %d, which has the same "+
				"address; give each the IP address at which the other hosts reach it", at.item(j).line)
		case n.Name() == other.Name():
			r.fail(here.key("hostname_override"), "%s is also the name of the node on line %d; "+
				"give each machine behind one address a name of its own", quote(n.Name()), at.item(j).line)
		default:
			continue
		}
		return
	}
}
