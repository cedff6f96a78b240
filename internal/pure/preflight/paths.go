package preflight

import (
	"fmt"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

// peersPerPort is how many peers a host is tried against, for each port and direction.
const peersPerPort = 2

// Path is a port of one host that another must reach.
type Path struct {
	From, To *plan.Host
	Port     machine.Port
}

// Trial is one host's part in the test of the ports between hosts.
type Trial struct {
	Host *plan.Host
	// Listen are the TCP ports to hold open, for components that are yet to come.
	Listen []machine.Port
	Paths  []Path // those from Host
}

// Trials plans the test of the paths that new hosts and roles need. Its size is linear in their number.
func (c *Checker) Trials() []Trial {
	if c.options.SkipPorts {
		return nil
	}
	var peers []*plan.Host
	trials := map[*plan.Host]*Trial{}
	for _, h := range c.world.Wanted(plan.AnyNode) {
		if h.Usable() && !lacksInternalAddress(h) {
			peers, trials[h] = append(peers, h), &Trial{Host: h}
		}
	}
	for _, l := range listeners(c.world.Config) {
		for _, p := range c.paths(l, peers) {
			trials[p.From].Paths = append(trials[p.From].Paths, p)
			if to := trials[p.To]; !p.Port.UDP && !listens(p.To, p.Port) && !slices.Contains(to.Listen, p.Port) {
				to.Listen = append(to.Listen, p.Port)
			}
		}
	}
	var list []Trial
	for _, h := range peers {
		if t := trials[h]; len(t.Listen)+len(t.Paths) > 0 {
			list = append(list, *t)
		}
	}
	return list
}

func (c *Checker) paths(l listener, peers []*plan.Host) (paths []Path) {
	if l.clients == nil {
		return nil
	}
	var servers, clients []*plan.Host
	for _, h := range peers {
		if l.on(h.Node) && c.testable(l, h) {
			servers = append(servers, h)
		}
		if l.clients(h.Node) {
			clients = append(clients, h)
		}
	}
	planned := map[Path]bool{}
	add := func(p Path) {
		if !planned[p] {
			planned[p], paths = true, append(paths, p)
		}
	}
	for i, h := range clients {
		// Only new hosts can be asked over UDP, and the next loop covers them.
		if c.gains(h, l.clients) && !l.port.UDP {
			for _, server := range pick(servers, h, i) {
				add(Path{h, server, l.port})
			}
		}
	}
	for i, h := range servers {
		if c.gains(h, l.on) {
			for _, client := range pick(clients, h, i) {
				add(Path{client, h, l.port})
			}
		}
	}
	return paths
}

// testable reports whether silence from this port would mean that it is blocked.
func (c *Checker) testable(l listener, h *plan.Host) bool {
	if !listens(h, l.port) {
		return c.gains(h, l.on) // a member's component may be about to restart, and needs its port
	}
	// Another holder may listen on the loopback alone, and a UDP port in use says nothing.
	return !l.port.UDP && h.Instances[l.container].Running
}

// pick takes a few hosts other than self, from a place that differs with turn so that the load spreads.
func pick(hosts []*plan.Host, self *plan.Host, turn int) (picked []*plan.Host) {
	for i := 0; i < len(hosts) && len(picked) < peersPerPort; i++ {
		if h := hosts[(turn+i)%len(hosts)]; h != self {
			picked = append(picked, h)
		}
	}
	return picked
}

// AddBlocked reports the paths that failed, with one finding for each pair of hosts and protocol.
// Silence over UDP proves nothing, so it only warns.
func (r *Report) AddBlocked(blocked []Path) {
	var pairs []Path
	ports := map[Path][]string{}
	for _, p := range blocked {
		pair := Path{p.From, p.To, machine.Port{UDP: p.Port.UDP}}
		if ports[pair] == nil {
			pairs = append(pairs, pair)
		}
		ports[pair] = append(ports[pair], portName(p.Port))
	}
	for _, pair := range pairs {
		detail := fmt.Sprintf("%s cannot reach %s at %s", pair.From.Name(), strings.Join(ports[pair], ", "),
			pair.To.Node.InternalAddress)
		if pair.Port.UDP {
			r.Add(pair.To, false, "port may be blocked", detail+", or only the ICMP answer is dropped",
				"if pods cannot reach those on other nodes, open it between all hosts")
		} else {
			r.Add(pair.To, true, "port blocked", detail,
				"open it in the firewalls on and between the hosts, or skip this with --disable-port-check")
		}
	}
}
