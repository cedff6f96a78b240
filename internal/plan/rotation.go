package plan

import (
	"errors"
	"fmt"
	"maps"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
	"rke/services"
)

// CheckOnlyRotates says why a command that is to rotate keys would do something much bigger as well.
func (w *World) CheckOnlyRotates() error {
	const first = ", so nothing was rotated. Run `rke up` first"
	// With the API down the rotation may be the cure, and what stands in its way cannot be done first.
	serves := len(w.APIHosts()) > 0
	oldest, newest, running := w.Versions(machine.APIServer, machine.Kubelet)
	switch {
	case w.Record.FromRKE1:
		return ErrNotAdopted
	case w.Record.Etcd.Restore != nil:
		return errors.New("a restore is unfinished" + first)
	case w.Record.Etcd.Stage != record.Formed:
		return errors.New("the cluster has not been built" + first)
	case w.Record.Takeover.Converting:
		return errors.New("the takeover from RKE1 is unfinished" + first)
	case w.UpgradeAhead():
		return fmt.Errorf("cluster.yml asks for Kubernetes %s and the cluster has %s%s, or set kubernetes_version back",
			w.Config.KubernetesVersion, w.Record.Pinned.KubernetesVersion, first)
	case serves && running && (oldest != w.Config.Version() || newest != oldest):
		return errors.New("the upgrade to " + w.Config.KubernetesVersion + " is unfinished" + first)
	case serves && !maps.Equal(rolesOf(w.Config.Nodes), rolesOf(w.Record.Nodes())):
		return errors.New("the nodes or their roles in cluster.yml have changed" + first + ", or undo that change")
	}
	if reason := w.encryptionSettingsChange(); reason != "" && !w.Record.Encryption.Changing() {
		return errors.New("in cluster.yml " + reason + first + ", or undo that change")
	}
	return nil
}

// CheckRotation refuses what would do something bigger than it says, or drop a CA too early.
func (w *World) CheckRotation(r *Rotation) error {
	if err := w.CheckOnlyRotates(); err != nil {
		return err
	}
	if flag := services.OwnTokenKeys(w.Config); r != nil && r.TokenKey && flag != "" {
		return fmt.Errorf("cluster.yml sets %s, so the keys of tokens are yours to rotate. "+
			"Delete that flag and run `rke up` first, or go without --service-account-key", flag)
	}
	if r != nil && r.Finish && w.Record.Keys.Stage() == pki.Trusting {
		return errors.New("the new CA does not sign yet, so the old one was kept. " +
			"Run `rke cert rotate --rotate-ca` to get that far")
	}
	return nil
}

func rolesOf(nodes []config.Node) map[string][3]bool {
	roles := map[string][3]bool{}
	for _, n := range nodes {
		roles[n.Address] = [3]bool{n.IsEtcd(), n.IsControlPlane(), n.IsWorker()}
	}
	return roles
}

// advanceCARotation reports whether the rotation has anything left to do in this run.
func (p *planner) advanceCARotation() bool {
	asked, keys := p.Request.Rotation, p.Record.Keys
	finish, stage := asked != nil && asked.Finish, keys.Stage()
	ensureReady := func(consequence string) bool { return p.requireAllHosts(consequence) && p.keysAreInPlace() }
	rotating := finish || asked != nil && asked.CA || p.Run.Did(Save, "", amendSignWithNext)
	switch {
	case stage == pki.Trusting:
		if ensureReady("the CA rotation cannot go on") {
			p.save(amendSignWithNext, "", "every host trusts the new CA")
		}
	case stage == pki.Overlap && rotating && !p.Run.Did(RestartAddons, "", ""):
		if ensureReady("the CA rotation cannot go on") {
			p.rotationStep(RestartAddons, "they read the CA only when they start")
		}
	case stage == pki.Overlap && finish && len(p.OldPods) > 0 && !asked.Force:
		p.block("the old CA was not dropped, because these pods may know no other and would lose the API: %s. "+
			"Restart them, or add --force", someOf(p.OldPods))
		return false
	case stage == pki.Overlap && finish:
		if ensureReady("the old CA was not dropped") {
			p.save(amendFinishRotation, "", "every certificate is from the new CA")
		}
	default:
		return false
	}
	return true
}

// retireSharedLogin takes the rights from the login that kubelets shared, once none uses it.
func (p *planner) retireSharedLogin() bool {
	if len(p.Record.Keys.Outgoing) == 0 || p.limited() {
		return false
	}
	if p.requireAllHosts("the kubelets' shared login keeps its rights") && p.keysAreInPlace() {
		p.save(amendOwnLogins, "", "every kubelet has its own login")
	}
	return true
}

func (p *planner) rotationStep(kind Kind, reason string) {
	if p.Run.failedAt(kind, "", "") {
		p.block("the CA rotation is unfinished: mend this and run the same command again")
	}
	p.add(PhaseAddons, Action{Kind: kind}, reason)
}

// beginsRotation reports whether the rotation that was asked for has yet to be recorded. One of the CA that is
// under way is resumed.
func (w *World) beginsRotation() bool {
	r := w.Request.Rotation
	if r == nil || r.Finish || w.Run.Did(Save, "", amendRotate) {
		return false
	}
	return r.CA && !w.Record.Keys.Rotating() || !r.CA && !r.TokenKey
}
