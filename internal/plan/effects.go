package plan

import (
	"fmt"

	"rke/internal/pure/config"
	"rke/internal/pure/encryption"
	"rke/internal/pure/machine"
)

// Effect is what a step costs, in a reviewer's terms. The summary of a plan, the gate of `up --plan` and the report
// of a failed run all go by it.
type Effect struct {
	Kind    EffectKind `json:"effect"`
	Host    string     `json:"host,omitempty"` // a node name
	Address string     `json:"address,omitempty"`
	Target  string     `json:"target,omitempty"`
}

// Effects says what a step would cost, given the world before it. Whatever takes something down has an effect,
// even if its kind has no case here.
func (w *World) Effects(a Action) []Effect {
	h := w.Host(a.Host)
	onHost := func(kind EffectKind, target string) []Effect {
		if h == nil {
			return []Effect{{Kind: kind, Target: target}}
		}
		return []Effect{{Kind: kind, Host: h.Name(), Address: a.Host, Target: target}}
	}
	var effects []Effect
	switch a.Kind {
	case Clean:
		return onHost(Erases, "")
	case EraseRemains:
		if h.Departed {
			return onHost(Erases, "")
		}
		return onHost(Erases, "copies of etcd's data")
	case WriteFiles:
		for _, file := range h.deletedUserFiles(a) {
			effects = append(effects, onHost(Prunes, file)...)
		}
	case Drain:
		return onHost(Drains, "")
	case DeleteSnapshot:
		return onHost(DeletesSnapshot, a.Form+a.Name) // the bucket, if it is there
	case RunCommand:
		effects = onHost(RunsCommand, "")
	case Reboot:
		effects = onHost(Reboots, "")
	case DeleteNode:
		return onHost(DeletesNode, a.Name)
	case RenameNode:
		return onHost(RenamesNode, a.Name)
	case RestartNetwork:
		return onHost(Restarts, "flannel")
	case RemoveMember, SetAside:
		if h == nil {
			return onHost(RemovesMember, fmt.Sprintf("member %x", a.Member))
		} else if h.Departed || !h.Node.IsEtcd() {
			return onHost(RemovesMember, "")
		}
		return onHost(RebuildsMember, "")
	case Start, RemoveContainer:
		// What this run has started is either new or listed already.
		if h != nil && h.running(a.Name) && !w.Run.Did(Start, a.Host, a.Name) {
			effects = onHost(map[Kind]EffectKind{Start: Restarts, RemoveContainer: Stops}[a.Kind], a.Name)
		}
	case StopPods:
		effects = append(onHost(Restarts, machine.Containerd), onHost(Restarts, machine.Kubelet)...)
	case MoveKubeletData:
		return onHost(Restarts, machine.Kubelet)
	case RestartAddons:
		return each(Restarts, "the add-ons' pods")
	case ApplyAddon:
		return append(w.addonEffects(a.Name), each(Unhonoured, w.API.Addons[a.Name].Switch.Unhonoured...)...)
	case SwitchIngress:
		return onHost(SwitchesIngress, "")
	case InstallChart:
		if w.release(a.Name).Installed {
			return each(ChangesChart, a.Name)
		}
	case UninstallChart:
		return each(UninstallsChart, a.Name)
	case PruneAddon:
		return each(Prunes, w.API.Addons[a.Name].Dropped...)
	case Rewrite:
		e := w.Record.Encryption
		return decryptions(encryption.Stage{Config: e.Config, Rewrite: e.Rewrite})
	case Save:
		return w.saveEffects(a.Name)
	default:
		if a.TakesDown()&EtcdVote != 0 {
			effects = onHost(Pauses, machine.Etcd)
		}
		if a.TakesDown()&APIServer != 0 {
			effects = append(effects, onHost(Pauses, machine.APIServer)...)
		}
	}
	if a.TakesDown()&Pods != 0 && !w.Run.didOn(Drain, a.Host) {
		effects = append(effects, onHost(StopsPods, "")...)
	}
	return effects
}

func each(kind EffectKind, targets ...string) (effects []Effect) {
	for _, target := range targets {
		effects = append(effects, Effect{Kind: kind, Target: target})
	}
	return effects
}

func (w *World) addonEffects(name string) []Effect {
	addon := w.API.Addons[name]
	dropsObjects := name != UserAddon && len(addon.Dropped) > 0
	if len(addon.Changed) > 0 || dropsObjects || w.Request.Overwrite && len(addon.Edited) > 0 {
		return each(ChangesAddon, name)
	}
	return nil
}

// saveEffects are those that the record commits to, so that any later run would carry them out.
func (w *World) saveEffects(amendment string) []Effect {
	switch amendment {
	case amendBeginEncryption:
		// The step itself reports a change that cannot be made.
		target, _ := w.encryptionTarget()
		stages, _ := encryption.Transition(w.Record.Encryption.Config, target)
		return decryptions(stages...)
	case amendNextEncryption:
		return decryptions(w.Record.Encryption.Pending...)
	case amendVersion:
		from, err := config.ParseVersion(w.Record.Pinned.KubernetesVersion)
		if err == nil && from.Minor < w.Config.Version().Minor {
			return append(each(Upgrades, w.Config.KubernetesVersion), w.snapshotEncryptionEffects()...)
		}
		return w.snapshotEncryptionEffects()
	case amendConfig:
		return w.snapshotEncryptionEffects()
	case amendDropTokenKey:
		return each(DropsTokenKey, "")
	case amendAdopt:
		return each(TakesOver, "")
	case amendRotate:
		if w.Request.Rotation.CA && !w.Config.Certificates.SingleCA && !w.Config.ExternalEtcd() {
			return each(ReplacesEtcdCA, "")
		}
	case amendEtcdCA, amendEtcdCASigns:
		return each(ReplacesEtcdCA, "")
	case amendFinishRotation:
		return each(DropsCA, "")
	case amendRestore:
		effects := each(Restores, w.Record.Etcd.Restore.Name)
		if w.pending != nil && revivesCA(w.pending.before, w.pending.snapshot) {
			effects = append(effects, each(TrustsRetiredCA, rotationAfterRestore(w.Record.Keys))...)
		}
		return effects
	}
	return nil
}

func decryptions(stages ...encryption.Stage) (effects []Effect) {
	for _, stage := range stages {
		effects = append(effects, each(Decrypts, stage.InClear()...)...)
	}
	return effects
}
