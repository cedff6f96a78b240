package plan

import (
	"cmp"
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

func (p *planner) blockUnreachableHosts() {
	var names []string
	for _, h := range p.Wanted(AnyNode) {
		if h.Want.Err != nil {
			p.block("host %s: %v", h.Label(), h.Want.Err)
		}
		if h.Unreachable != "" && !h.Frozen {
			names = append(names, h.Node.Address)
			p.block("host %s is down and was not evicted: %s. Bring it back and run `rke up` again, "+
				"or delete it from cluster.yml to remove it from the cluster",
				h.Label(), strings.TrimSuffix(h.Unreachable, "."))
		}
	}
	if len(names) > 0 {
		p.block("Provisioning incomplete, host(s) [%s] skipped because they could not be contacted",
			strings.Join(names, ","))
	}
}
