package plan

import (
	"errors"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/encryption"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// encryptionChange says why the API servers' keys must change, or returns "".
func (w *World) encryptionChange() string {
	reason := w.encryptionSettingsChange()
	if reason == "" && w.Request.RotateKey && !w.Run.Did(Save, "", amendBeginEncryption) {
		return "a new key was asked for"
	}
	return reason
}

// mustUndoEncryption is the way out when API servers cannot start with a new provider, such as a KMS plugin
// that is not there.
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

const customConfigRemoved = "custom_config was removed"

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
		return customConfigRemoved
	}
	return ""
}

func (p *planner) advanceEncryption() {
	e := p.Record.Encryption
	reason := ""
	if !e.Changing() {
		// A restore ends with the snapshot's own keys.
		if reason = p.encryptionChange(); reason == "" || p.Run.Did(Save, "", amendRestored) {
			p.purgeEtcd()
			return
		}
	}
	for _, h := range p.Hosts {
		isServer := !h.Departed && h.Node.IsControlPlane()
		if isServer && !h.changeable() {
			p.block("the change of secrets encryption cannot go on without %s, "+
				"whose API server must be able to read every key", h.Label())
		}
		// A stage that only adds a key to read with can share a restart with other edits.
		behind := !h.settled(machine.APIServer) &&
			(e.Changing() || p.changesVersion(machine.APIServer) || !p.encryptionBeginsWithReaders())
		if isServer && (!h.changeable() || behind || !p.serving(h, machine.APIServer)) ||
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

func (w *World) encryptionBeginsWithReaders() bool {
	var r record.Record
	r.Encryption = w.Record.Encryption
	return w.beginEncryption(&r) == nil && r.Encryption.Undo != nil
}

// rewroteEncrypted reports whether the stage stores anything under a new key.
func rewroteEncrypted(e record.Encryption) bool {
	return len(e.Rewrite) > len(encryption.Stage{Config: e.Config, Rewrite: e.Rewrite}.InClear())
}

// wantedEncryption makes a new key, unless cluster.yml has its own.
func wantedEncryption(c *config.Cluster) (string, error) {
	switch wanted := c.Services.KubeAPI.SecretsEncryptionConfig; {
	case !wanted.Enabled && !wanted.Implied:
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
