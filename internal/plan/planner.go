package plan

import (
	"fmt"
	"slices"
	"strconv"
)

// planner holds one call of Next. A method named ensureX reports whether X holds, and plans it if not.
// One named requireX reports whether X holds, and blocks the run if not.
type planner struct {
	*World
	Decision
	etcd Etcd
	// apiHosts have a ready API server, and lagging one of an older minor version.
	apiHosts, lagging []*Host
	// due has, by host, the components whose files must be written, each with the reason.
	due   map[*Host]map[string]string
	lanes map[Lane]bool

	// stateLags holds back what may depend on the record until every etcd and control plane host has it.
	stateLags bool
	// pulling holds back restarts until every image is known to be at hand.
	pulling bool
	// etcdBusy holds back the control plane's rollout.
	etcdBusy bool
	// addonsApplied is set if no add-on has to be applied before the charts.
	addonsApplied bool
	// leftUndone is set if a change that failed in this run is still needed.
	leftUndone bool

	// pools, retiring and withheld are the budget's. kubelets has the names that kubelets run under.
	pools    map[Outage]*pool
	retiring *Host
	withheld string
	kubelets map[string]bool

	// unintended is the refusal of the gate in intent.go, which judges the file only once.
	unintended error
	fileJudged bool
}

// A gate is a question that is asked in one place, whichever rule or command is at work.
type gate int

const (
	ownershipGate gate = iota + 1
	budgetGate
	intentGate
)

// add is the gate that every step passes, whichever rule proposes it.
func (p *planner) add(phase Phase, a Action, reason string) {
	if p.interceptForStrandedData(phase, a) {
		return
	}
	lane := a.Lane()
	p.leftUndone = p.leftUndone || p.Run.failed[a] && !a.Waits() && !a.Optional()
	if p.laneTaken(lane) || p.Run.failed[a] || a.needsAPI() && (!p.apiStaysUp() || len(p.etcd.Alarms) > 0) {
		return
	}
	if p.stateLags && !a.Waits() && a.Kind != Pull && a.Kind != Prefetch && a.Kind != SendImages &&
		a.Kind != WriteFiles {
		return
	}
	if !p.intended(a) || !p.affords(a) || !p.ensureAddressMovedFor(phase, a) {
		return
	}
	p.lanes[lane] = true
	p.Steps = append(p.Steps, p.step(phase, a, reason))
}

// laneTaken reports whether a step in this lane is under way or about to be.
func (p *planner) laneTaken(lane Lane) bool { return p.Run.isBusy(lane) || p.lanes[lane] }

func (p *planner) block(format string, args ...any) {
	p.Blocked = append(p.Blocked, fmt.Sprintf(format, args...))
}

func (p *planner) blockOnce(message string) {
	if !slices.Contains(p.Blocked, message) {
		p.Blocked = append(p.Blocked, message)
	}
}

func (p *planner) serial() string { return strconv.FormatUint(p.Record.Serial, 10) }

// idle reports whether no step is under way or about to be.
func (p *planner) idle() bool { return len(p.Steps) == 0 && p.Run.Running() == 0 }
