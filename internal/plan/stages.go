package plan

import (
	"reflect"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
)

func (p *planner) save(amendment, host, reason string) {
	p.add(PhaseState, Action{Kind: Save, Host: host, Name: amendment}, reason)
}

// recordIntent saves what later steps depend on, and reports whether that is all for now.
func (p *planner) recordIntent() bool {
	serves := p.Record.Etcd.Stage != record.Formed || p.Config.ExternalEtcd() || p.etcd.Quorum()
	newKeys := p.Request.CustomKeys != nil && !reflect.DeepEqual(p.keysToRun().Pairs(), p.Record.Keys.Pairs())
	if newKeys || p.Record.FromRKE1 || p.shared.unrecorded {
		if p.Refusal = p.checkCustomKeys(); p.Refusal != nil {
			return true
		}
	}
	switch {
	case !p.Record.Exists():
		p.save(amendCreate, "", "this is a new cluster")
	case p.Record.FromRKE1:
		if wait := (Action{Kind: AwaitQuorum, Version: amendAdopt}); !serves && !p.Run.failed[wait] {
			p.add(PhaseEtcd, wait, "no member serves reads")
			break
		} else if !serves {
			p.block("%v", Conclude("etcd has no quorum, so the cluster was not taken over", p.etcdHostStates(),
				"Repair it with RKE1 first"))
			break
		}
		if !p.ensureDrainsJudged() {
			break
		}
		if p.pullImages(); p.pulling {
			break
		}
		if p.Record.Etcd.Stage != record.Formed || p.ensureSnapshot("RKE1's cluster is about to be taken over") {
			p.save(amendAdopt, "", "--adopt")
		}
	case newKeys:
		p.save(amendCustomKeys, "", "the certificates in the certificate directory changed")
	case p.beginsRotation():
		if !p.Request.Rotation.CA || p.requireAllHosts("the CA rotation was not begun") {
			p.save(amendRotate, "", "a rotation was asked for")
		}
	case !serves:
		return false
	case p.mustUndoEncryption():
		p.save(amendUndoEncryption, "", "cluster.yml no longer asks for the new key, and nothing was written with it")
	case p.Record.Unmigrated && !p.UpgradeAhead():
		p.save(amendConfig, "", "it is in an older format")
	case p.shared.unrecorded && !p.UpgradeAhead():
		p.save(amendConfig, "", "cluster.yml changed")
	case p.canRenewAdmin():
		p.save(amendConfig, "", "the admin certificate must be reissued")
	default:
		return false
	}
	return true
}

// canRenewAdmin reports whether the admin's certificate must be reissued, and a better one can be had.
func (w *World) canRenewAdmin() bool {
	if w.check(pki.AdminLeaf(), w.Record.Keys.Admin) == "" {
		return false
	}
	_, renewed, _ := w.Record.Keys.WithAdmin(w.IssueTime())
	return renewed
}

// requireAllHosts reports whether every host may be changed, and blocks the run if not.
func (p *planner) requireAllHosts(consequence string) bool {
	return p.requireHosts(AnyNode, consequence)
}

func (p *planner) requireHosts(which func(config.Node) bool, consequence string) bool {
	missing := slices.DeleteFunc(p.Wanted(which), (*Host).changeable)
	if len(missing) > 0 {
		p.block("%s, because it needs these hosts, which are left out: %s", consequence, Labels(missing))
	}
	return len(missing) == 0
}

// advanceStages moves a change of several stages on, once every host has made the last one.
func (p *planner) advanceStages() {
	if !p.API.Known || p.Record.Etcd.Stage != record.Formed {
		return
	}
	switch {
	case p.Record.Etcd.Restore != nil:
		if p.quiet() && len(p.StrayNodes()) == 0 && p.hostsSettled() {
			p.save(amendRestored, "", "the cluster runs on the snapshot")
		}
	case p.Record.Takeover.Converting:
		if p.quiet() && p.hostsSettled() && p.allConverted() {
			p.save(amendConverted, "", "every node has its own identity")
		}
	case !p.advanceCARotation() && !p.advanceEtcdCA() && !p.retireSharedLogin() && !p.forgetRetiredCAs() &&
		!p.advanceTokenKey():
		p.advanceEncryption()
	}
}

// quiet reports whether no step but a wait for add-ons is under way or about to be.
func (p *planner) quiet() bool {
	active := func(s Step) bool { return s.Kind != AwaitAddon }
	return !p.Run.anyBusy(active) && !slices.ContainsFunc(p.Steps, active) && len(p.due) == 0
}

func (p *planner) hostsSettled() bool {
	return !slices.ContainsFunc(p.Wanted(AnyNode), func(h *Host) bool {
		return h.changeable() && !h.settled(machine.Components()...)
	})
}

func (p *planner) allConverted() bool {
	return !slices.ContainsFunc(p.Wanted(AnyNode), func(h *Host) bool {
		if h.Usable() {
			return h.RunsDockerPods() || h.RunByRKE1()
		}
		return strings.HasPrefix(p.API.Nodes[h.Name()].Runtime, "docker:")
	})
}
