package preflight

import (
	"fmt"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

// sample is how many peers a host is tried against, for each port and direction.
const sample = 2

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
	for _, s := range services(c.world.Config) {
		for _, p := range c.paths(s, peers) {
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

func (c *Checker) paths(s service, peers []*plan.Host) (paths []Path) {
	if s.clients == nil {
		return nil
	}
	servers := slices.DeleteFunc(slices.Clone(peers), func(h *plan.Host) bool { return !s.on(h.Node) || !c.testable(s, h) })
	clients := slices.DeleteFunc(slices.Clone(peers), func(h *plan.Host) bool { return !s.clients(h.Node) })
	planned := map[Path]bool{}
	add := func(p Path) {
		if !planned[p] {
			planned[p], paths = true, append(paths, p)
		}
	}
	for i, h := range clients {
		// Only new hosts can be asked over UDP, and the next loop covers them.
		if c.gains(h, s.clients) && !s.port.UDP {
			for _, server := range pick(servers, h, i) {
				add(Path{h, server, s.port})
			}
		}
	}
	for i, h := range servers {
		if c.gains(h, s.on) {
			for _, client := range pick(clients, h, i) {
				add(Path{client, h, s.port})
			}
		}
	}
	return paths
}

// testable reports whether silence from this port would mean that it is blocked.
func (c *Checker) testable(s service, h *plan.Host) bool {
	if !listens(h, s.port) {
		return c.gains(h, s.on) // a member's component may be about to restart, and needs its port
	}
	// Another holder may listen on the loopback alone, and a UDP port in use says nothing.
	return !s.port.UDP && h.Instances[s.container].Running
}

// pick takes a few hosts other than self, from a place that differs with turn so that the load spreads.
func pick(hosts []*plan.Host, self *plan.Host, turn int) (picked []*plan.Host) {
	for i := 0; i < len(hosts) && len(picked) < sample; i++ {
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
		detail := fmt.Sprintf("%s cannot reach %s at %s", pair.From.Name(), strings.Join(ports[pair], ", "), pair.To.Node.InternalAddress)
		if pair.Port.UDP {
			r.Add(pair.To, false, "port may be blocked", detail+", or only the ICMP answer is dropped",
				"if pods cannot reach those on other nodes, open it between all hosts")
		} else {
			r.Add(pair.To, true, "port blocked", detail, "open it in the firewalls on and between the hosts, or skip this with --disable-port-check")
		}
	}
}
