package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/record"
)

// Next returns every step that can begin now.
func Next(w *World) Decision {
	p := w.plan(w.Request.Goal)
	if p.Refusal != nil {
		return Decision{Refusal: p.Refusal}
	}
	return p.Decision
}

// Refused gives the reason, if there is one, for which a run would now do nothing at all.
func (w *World) Refused() error { return w.plan(w.Request.Goal).Refusal }

func (w *World) plan(goal Goal) *planner {
	p := &planner{World: w, etcd: w.Etcd(), due: map[*Host]map[string]string{}, lanes: map[Lane]bool{}}
	p.apiHosts, p.lagging = w.APIHosts(), only(w.Hosts, w.apiServerLags)
	switch goal {
	case GoalUp:
		p.converge()
		p.retryAbsentHosts()
		p.checkSuccess()
	case GoalRemove:
		p.removeCluster()
	case GoalDefragment:
		p.defragment()
	case GoalRecover:
		p.copySurvivors()
	case GoalRestore:
		p.prepareRestore()
	case GoalMaintain:
		p.maintain()
	case GoalDeleteSnapshot:
		p.deleteSnapshot()
	}
	p.Refusal = cmp.Or(p.Refusal, p.unintended, w.droppedProtections())
	return p
}

// checkSuccess has the last word once the rules have nothing left to do.
func (p *planner) checkSuccess() {
	p.Verify = true
	if p.Refusal != nil || !p.idle() {
		return
	}
	if len(p.Blocked) == 0 {
		p.Blocked = p.Differences()
	}
	if len(p.Blocked) > 0 && p.withheld != "" && !p.Run.Halted() {
		p.block("%s", p.withheld)
	} else if len(p.Blocked) == 0 && p.leftUndone {
		p.block("the cluster works, but what failed is still to be done: mend it and run the command again")
	}
}

func (p *planner) converge() {
	if p.Refusal = p.refusal(); p.Refusal != nil {
		return
	}
	if p.blockUnreachableHosts(); p.awaitLostHosts() {
		return
	}
	if p.cleanForeignHosts(); len(p.Steps) > 0 || p.cleaningForeignHost() {
		return
	}
	if p.recordIntent() {
		return
	}
	if p.liftFences() {
		return
	}
	defer p.writeDueFiles()
	if p.Record.Etcd.Stage == record.Formed && !p.Config.ExternalEtcd() && !p.etcd.Quorum() {
		p.regainQuorum()
		return
	}
	if p.UpgradeAhead() && !p.ensureDrainsJudged() {
		return
	}
	p.pullImages()
	p.replicateState()
	if p.Record.Etcd.Stage == record.Restoring {
		p.restore()
		return
	}
	if p.UpgradeAhead() {
		p.prepareUpgrade()
		return
	}
	if p.reconcileEtcd(); p.Record.Etcd.Stage == record.Restoring {
		return
	}
	p.reconcileControlPlane()
	p.reconcileAPIProxies()
	p.reconcileNodes()
	p.reconcileAddons()
	p.reconcileCharts()
	p.removeKubeProxies()
	p.reconcileDepartures()
	p.spreadLooseFiles()
	p.tidyHosts()
	p.reconcileAddress()
	p.advanceStages()
	p.spreadSnapshots()
	p.awaitAddress()
}

func (p *planner) cleaningForeignHost() bool {
	return slices.ContainsFunc(p.Wanted(AnyNode), func(h *Host) bool {
		return p.Run.isBusy(Action{Kind: Clean, Host: h.Node.Address}.Lane())
	})
}

// blockUnreachableHosts makes one error of the hosts that have one fault. The first begins with RKE1's words.
func (p *planner) blockUnreachableHosts() {
	var addresses, faults []string
	for _, h := range p.Wanted(AnyNode) {
		if h.Unreachable != "" && !h.Frozen {
			addresses, faults = append(addresses, h.Node.Address), append(faults, h.absence())
		}
	}
	if len(faults) > 0 {
		faults = p.MergeAlike(faults)
		p.block("Provisioning incomplete, host(s) [%s] skipped because they could not be contacted. %s",
			abridge(addresses, ","), faults[0])
		p.Blocked = append(p.Blocked, faults[1:]...)
	}
	for _, h := range p.Wanted(AnyNode) {
		if h.Want.Err != nil {
			p.block("host %s: %v", h.Label(), h.Want.Err)
		}
	}
}

// absence says why a host cannot be read, and what to do.
func (h *Host) absence() string {
	reason := strings.TrimSuffix(strings.TrimPrefix(h.Unreachable, "host "+h.Node.Address+": "), ".")
	switch {
	case strings.Contains(strings.ToLower(reason), "no space left on device"):
		return fmt.Sprintf("%s has a full disk: %s. Free some space there and run `rke up` again", h.Label(), reason)
	case h.NotAsked:
		return fmt.Sprintf("%s could not be asked: %s. Mend that and run `rke up` again", h.Label(), reason)
	case h.Answers:
		return fmt.Sprintf("%s is up, but cannot be used: %s. Mend that and run `rke up` again", h.Label(), reason)
	}
	return fmt.Sprintf("%s is down and was not evicted: %s. Bring it back and run `rke up` again, "+
		"or delete it from cluster.yml to remove it from the cluster", h.Label(), reason)
}

// isReportedAbsent is true of a host, which may be nil, whose other faults follow from that one.
func isReportedAbsent(h *Host) bool {
	return h != nil && h.Unreachable != "" && !h.Frozen && !h.Departed
}
