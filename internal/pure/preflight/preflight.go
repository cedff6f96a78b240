// Package preflight finds, in what was observed of the hosts, the things that would make a change fail. It does no I/O.
//
// A fault refuses the run only on a host of which the run asks something new. Anywhere else it is
// a warning, so that nothing stands in the way of a repair.
package preflight

import (
	"cmp"
	"fmt"
	"slices"

	"rke/internal/plan"
	"rke/internal/pure/config"
)

// Finding is one thing that is wrong with one host.
type Finding struct {
	Host    string `json:"host"` // the node's name
	Address string `json:"address"`
	Cause   string `json:"cause"` // a fixed phrase
	Detail  string `json:"detail"`
	Remedy  string `json:"remedy"`
}

// Label names the host.
func (f Finding) Label() string {
	if f.Host == f.Address {
		return f.Host
	}
	return f.Host + " (" + f.Address + ")"
}

func (f Finding) String() string {
	return fmt.Sprintf("host %s: %s: %s; %s", f.Label(), f.Cause, f.Detail, f.Remedy)
}

// Report is the outcome of the checks. Any problem refuses the run.
type Report struct {
	Problems []Finding `json:"problems"`
	Warnings []Finding `json:"warnings"`
}

// Add notes a problem if refuse is set, and a warning if not.
func (r *Report) Add(h *plan.Host, refuse bool, cause, detail, remedy string) {
	list := &r.Warnings
	if refuse {
		list = &r.Problems
	}
	*list = append(*list, Finding{
		Host: h.Name(), Address: h.Node.Address, Cause: cause, Detail: detail, Remedy: remedy,
	})
}

// Sort brings each host's findings together.
func (r *Report) Sort() {
	for _, list := range [][]Finding{r.Problems, r.Warnings} {
		slices.SortStableFunc(list, func(a, b Finding) int { return cmp.Compare(a.Host, b.Host) })
	}
}

// Options switch checks off and on.
type Options struct {
	SkipPorts         bool
	SkipDockerVersion bool
	// AllImages also asks about the images that the run would not pull.
	AllImages bool
}

// Checker knows what a run asks of each host.
type Checker struct {
	world   *plan.World
	options Options
	// members are the nodes of the live cluster, by address, with the roles that they had.
	members map[string]config.Node
	// hosts are the wanted hosts that were seen and that the run may change.
	hosts []*plan.Host
}

// New prepares the checks of an observed world.
func New(w *plan.World, o Options) *Checker {
	c := &Checker{world: w, options: o, members: map[string]config.Node{}}
	if plan.Live(w.Record) {
		for _, n := range w.Record.Nodes() {
			c.members[n.Address] = n
		}
	}
	for _, h := range w.Wanted(plan.AnyNode) {
		if !h.Frozen && (h.Usable() || h.Seen() && w.Request.CleanHosts[h.Node.Address]) {
			c.hosts = append(c.hosts, h)
		}
	}
	return c
}

// IsNew reports whether the host is not yet part of a live cluster.
func (c *Checker) IsNew(h *plan.Host) bool {
	_, member := c.members[h.Node.Address]
	return !member
}

// gains reports whether the host passes a test of its roles that it did not pass before.
func (c *Checker) gains(h *plan.Host, role func(config.Node) bool) bool {
	return role(h.Node) && !h.Frozen && (c.IsNew(h) || !role(c.members[h.Node.Address]))
}

func (c *Checker) gainsRole(h *plan.Host) bool {
	return c.gains(h, config.Node.IsEtcd) || c.gains(h, config.Node.IsControlPlane) || c.gains(h, config.Node.IsWorker)
}

// upgrading holds only until a change of version is recorded: one that is under way must be finished.
func (c *Checker) upgrading() bool {
	r := c.world.Record
	return r.FromRKE1 || plan.Live(r) && c.world.Config.KubernetesVersion != r.Pinned.KubernetesVersion
}

// changing reports whether the host is to run something that it has not run before.
func (c *Checker) changing(h *plan.Host) bool { return c.gainsRole(h) || c.upgrading() }

// Check makes every check that needs nothing more from the hosts.
func (c *Checker) Check(r *Report) {
	for _, h := range c.hosts {
		c.checkEngine(r, h)
		c.checkKernel(r, h)
		c.checkMemory(r, h)
		c.checkDisk(r, h)
		c.checkFirewall(r, h)
		c.checkClock(r, h)
		c.checkInternalAddress(r, h)
		c.checkRanges(r, h)
		c.checkFreePorts(r, h)
	}
	c.checkIdentities(r)
	c.checkVirtualIP(r)
	c.adviseContainerd(r)
}
