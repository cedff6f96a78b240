package plan

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/encryption"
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
	newKeys := p.Request.CustomKeys != nil && !reflect.DeepEqual(p.Request.CustomKeys.Pairs(), p.Record.Keys.Pairs())
	if newKeys || p.Record.FromRKE1 || p.shared.unrecorded {
		if p.Refusal = p.unfitKeys(); p.Refusal != nil {
			return true
		}
	}
	switch {
	case !p.Record.Exists():
		p.save(amendCreate, "", "this is a new cluster")
	case p.Record.FromRKE1:
		if !serves {
			p.block("etcd has no quorum, so the cluster was not taken over:\n%s\nRepair it with RKE1 first", p.etcdHostStates())
		} else if p.pullImages(); !p.pulling && (p.Record.Etcd.Stage != record.Formed || p.ensureSnapshot("RKE1's cluster is about to be taken over")) {
			p.save(amendAdopt, "", "--adopt")
		}
	case newKeys:
		p.save(amendCustomKeys, "", "the certificates in the certificate directory changed")
	case p.beginsRotation():
		if !p.Request.Rotation.CA || p.allWithinReach("the CA rotation was not begun") {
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

// canRenewAdmin reports whether the admin's certificate is unfit, and a better one can be had.
func (w *World) canRenewAdmin() bool {
	if w.check(pki.AdminLeaf(), w.Record.Keys.Admin) == "" {
		return false
	}
	_, renewed, _ := w.Record.Keys.WithAdmin(w.Now)
	return renewed
}

func (p *planner) allWithinReach(consequence string) bool {
	missing := slices.DeleteFunc(p.Wanted(AnyNode), (*Host).changeable)
	if len(missing) > 0 {
		p.block("%s, because it needs every host, and these are left out: %s", consequence, Labels(missing))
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
	case !p.advanceCARotation():
		p.advanceEncryption()
	}
}

// quiet reports whether no step but a wait for add-ons is under way or about to be.
func (p *planner) quiet() bool {
	active := func(s Step) bool { return s.Kind != AwaitAddon }
	return !p.Run.anyBusy(active) && !slices.ContainsFunc(p.Steps, active) && len(p.due) == 0
}

func (p *planner) hostsSettled() bool {
	return !slices.ContainsFunc(p.Wanted(AnyNode), func(h *Host) bool { return h.changeable() && !h.settled(machine.Components()...) })
}

func (p *planner) allConverted() bool {
	return !slices.ContainsFunc(p.Wanted(AnyNode), func(h *Host) bool {
		if h.Usable() {
			return h.RunsDockerPods() || slices.ContainsFunc(machine.Components(), h.FromRKE1)
		}
		return strings.HasPrefix(p.API.Nodes[h.Name()].Runtime, "docker:")
	})
}

// encryptionChange says why the API servers' keys must change, or returns "".
func (w *World) encryptionChange() string {
	reason := w.encryptionSettingsChange()
	if reason == "" && w.Request.RotateKey && !w.Run.Did(Save, "", amendBeginEncryption) {
		return "a new key was asked for"
	}
	return reason
}

// mustUndoEncryption is the way out when API servers cannot start with a new provider, such as a KMS plugin that is not there.
func (w *World) mustUndoEncryption() bool {
	e := w.Record.Encryption
	if e.Undo == nil || len(e.Pending) == 0 || w.Record.Etcd.Restore != nil {
		return false
	}
	target := e.Pending[len(e.Pending)-1].Config
	if w.Config.Services.KubeAPI.SecretsEncryptionConfig.LeftOut() {
		// Such a file is content with what ran before, and can itself begin only a rotation of rke's key.
		return !encryption.IsManaged(*e.Undo) || !encryption.IsManaged(target)
	}
	return w.encryptionDiffers(target) != ""
}

// encryptionLost warns of a restore that ends the encryption of the record before it, under a file that will not
// switch it on again.
func (w *World) encryptionLost(before record.Record) []string {
	leftOut := w.Config.Services.KubeAPI.SecretsEncryptionConfig.LeftOut()
	if !leftOut || before.Encryption.Config == "" || w.Record.Encryption.Config != "" {
		return nil
	}
	return []string{"The snapshot is from before Secrets were encrypted, so they come back in clear. To encrypt " +
		"them again, set services.kube-api.secrets_encryption_config.enabled to true and run `rke up`"}
}

// CanRotateKey says why there is no encryption key of rke's to replace, or returns nil.
func (w *World) CanRotateKey() error {
	wanted := w.Config.Services.KubeAPI.SecretsEncryptionConfig
	if wanted.Enabled && len(wanted.CustomConfig) == 0 ||
		wanted.LeftOut() && encryption.IsManaged(w.Record.Encryption.Config) {
		return nil
	}
	return errors.New("there is no key of ours to rotate: set services.kube-api.secrets_encryption_config.enabled, " +
		"or, with custom_config, put the new key there and run `rke up`")
}

func (w *World) encryptionSettingsChange() string {
	return w.encryptionDiffers(w.Record.Encryption.Config)
}

// encryptionDiffers says why cluster.yml is not content with a config, or returns "".
func (w *World) encryptionDiffers(current string) string {
	wanted := w.Config.Services.KubeAPI.SecretsEncryptionConfig
	switch {
	case wanted.Disabled && current != "":
		return "secrets encryption is switched off"
	case !wanted.Enabled:
		return ""
	case current == "":
		return "secrets encryption is switched on"
	case len(wanted.CustomConfig) > 0:
		if custom, err := encryption.FromCustom(wanted.CustomConfig); err != nil || !encryption.Same(custom, current) {
			return "custom_config changed"
		}
	case !encryption.IsManaged(current):
		return "custom_config was removed"
	}
	return ""
}

func (p *planner) advanceEncryption() {
	e := p.Record.Encryption
	reason := ""
	if !e.Changing() {
		// A restore ends with the snapshot's own keys.
		if reason = p.encryptionChange(); reason == "" || p.Run.Did(Save, "", amendRestored) {
			return
		}
	}
	for _, h := range p.Hosts {
		isServer := !h.Departed && h.Node.IsControlPlane()
		if isServer && !h.changeable() {
			p.block("the change of secrets encryption cannot go on without %s, whose API server must be able to read every key", h.Label())
		}
		if isServer && (!h.changeable() || !h.settled(machine.APIServer) || !p.serving(h, machine.APIServer)) ||
			!isServer && h.Usable() && h.Has(machine.APIServer) && p.twinOf(h) == nil {
			return
		}
	}
	rewrite := Action{Kind: Rewrite, Name: strings.Join(e.Rewrite, ","), Version: p.serial()}
	switch {
	case !e.Changing():
		p.save(amendBeginEncryption, "", reason)
	case len(e.Rewrite) > 0 && p.Run.done[rewrite] == 0:
		if p.Run.failed[rewrite] {
			p.block("no key was dropped, so all data stays readable: mend this and run the same command again")
		}
		p.add(PhaseControlPlane, rewrite, "they must be stored under the new settings")
	default:
		p.save(amendNextEncryption, "", "every API server has the last settings")
	}
}

// wantedEncryption makes a new key, unless cluster.yml has its own.
func wantedEncryption(c *config.Cluster) (string, error) {
	switch wanted := c.Services.KubeAPI.SecretsEncryptionConfig; {
	case !wanted.Enabled:
		return "", nil
	case len(wanted.CustomConfig) > 0:
		return encryption.FromCustom(wanted.CustomConfig)
	}
	return encryption.Generate()
}

// encryptionTarget is the config at which a change that begins now ends.
func (w *World) encryptionTarget() (string, error) {
	if !w.Config.Services.KubeAPI.SecretsEncryptionConfig.LeftOut() {
		return wantedEncryption(w.Config)
	}
	// Only a rotation begins under such a file.
	if err := w.CanRotateKey(); err != nil {
		return "", err
	}
	return encryption.Generate()
}
