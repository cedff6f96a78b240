package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// intended is the gate that asks of every step whether the operator meant it. If not, the run is refused.
// The first checks find the file to be the mistake, so they stop the first step, whatever that is.
func (p *planner) intended(a Action) bool {
	if p.gateOff == intentGate {
		return true
	}
	if !p.fileJudged && slices.Contains([]Goal{GoalUp, GoalRecover, GoalRestore, GoalMaintain}, p.Request.Goal) {
		p.fileJudged = true
		p.unintended = cmp.Or(p.MistypedKeys(), p.replacedHosts(), p.lostCoreHosts(), p.helmConflicts(),
			p.switchOpensIngresses(), p.switchNeedsConsent(), p.releaseLosses())
	}
	if p.unintended == nil && p.Request.Reviewed != nil {
		p.unintended = p.Request.Reviewed.Check(p.Effects(a))
	}
	return p.unintended == nil
}

// lostCoreHosts refuses to take etcd or the control plane off a host in a run that is meant for workers.
func (w *World) lostCoreHosts() error {
	if !w.Scope.UpdateOnly && !w.Scope.widened || !Live(w.Record) {
		return nil
	}
	var losses []string
	for _, old := range w.Record.Nodes() {
		switch h := w.Host(old.Address); {
		case h == nil || !EtcdOrControlPlane(old):
		case h.Departed:
			losses = append(losses, "leaves out "+h.Label())
		case old.IsEtcd() && !h.Node.IsEtcd() || old.IsControlPlane() && !h.Node.IsControlPlane():
			losses = append(losses, "takes a role from "+h.Label())
		}
	}
	if len(losses) == 0 {
		return nil
	}
	return fmt.Errorf("--update-only is for workers, but of the etcd and control plane hosts cluster.yml %s. "+
		"Put that back, or run `rke up` without --update-only if you mean it", strings.Join(losses, " and "))
}
