package plan

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/encryption"
	"rke/internal/pure/record"
	"rke/pki"
	"rke/templates"
)

// The names of Save steps.
const (
	amendCreate          = "keys"
	amendAdopt           = "takeover"
	amendConfig          = "settings"
	amendCustomKeys      = "custom-certificates"
	amendSeed            = "etcd-seed"
	amendAbandon         = "etcd-no-seed"
	amendFormed          = "etcd-formed"
	amendVersion         = "kubernetes-version"
	amendEtcdVersion     = "etcd-version"
	amendMoved           = "etcd-moved"
	amendForget          = "host-cleaned"
	amendUnfence         = "host-stopped"
	amendRestore         = "restore-begun"
	amendRestored        = "restore-finished"
	amendConverted       = "takeover-finished"
	amendRotate          = "rotation"
	amendSignWithNext    = "new-ca-signs"
	amendFinishRotation  = "old-ca-dropped"
	amendDropInnerCAs    = "old-etcd-ca-dropped"
	amendEtcdCA          = "etcd-ca"
	amendEtcdCASigns     = "etcd-ca-signs"
	amendOwnLogins       = "kubelet-logins"
	amendBeginEncryption = "encryption-change"
	amendNextEncryption  = "encryption-stage"
	amendUndoEncryption  = "encryption-undone"
	amendPurged          = "etcd-purged"
	amendNewTokenKey     = "new-token-key"
	amendSignTokens      = "new-token-key-signs"
	amendTokensSigned    = "new-token-key-in-use"
	amendDropTokenKey    = "old-token-key-dropped"
	amendBeginRound      = "round-begun"
	amendWorkDone        = "command-done"
	amendHostDone        = "host-maintained"
	amendForgetRound     = "round-forgotten"
)

// Amend returns the record after a Save step. It makes keys and tokens, so call it once.
func (w *World) Amend(s Step) (record.Record, error) {
	if s.BeginsRestore() {
		return w.commitRestore()
	}
	r := w.Record
	r.Serial++
	r.Lineage, r.Unmigrated = r.LineageToSave(), false
	err := w.amend(&r, s)
	if err == nil {
		r.Keys, _, err = r.Keys.WithAdmin(w.IssueTime())
	}
	return r, err
}

// Saved makes an amended record the current one.
func (w *World) Saved(s Step, r record.Record, file []byte) {
	// The wanted add-ons depend on these.
	switch s.Name {
	case amendConverted, amendVersion, amendSignWithNext, amendCustomKeys, amendOwnLogins:
		w.API.Known = false
	}
	// Anything read so far was of the data that the snapshot replaced.
	if s.Name == amendFormed && r.Etcd.Restore != nil {
		w.API = API{}
	}
	w.localRecord, w.pending, w.StateFileLags = record.Record{}, nil, false
	w.SetRecord(r, file)
}

func (w *World) amend(r *record.Record, s Step) (err error) {
	switch s.Name {
	case amendCreate:
		return w.create(r)
	case amendAdopt, amendConfig, amendVersion:
		w.recordConfig(r)
	case amendCustomKeys:
		r.Keys, err = r.Keys.Replace(*w.Request.CustomKeys, w.IssueTime())
	case amendOwnLogins:
		r.Keys.Outgoing = nil
	case amendSeed:
		w.chooseSeed(r)
	case amendAbandon:
		r.Etcd = record.Etcd{}
	case amendFormed:
		r.Etcd.Stage, r.Etcd.ClusterID = record.Formed, record.ID(w.Host(r.Etcd.Seed).Etcd.ClusterID)
		r.Etcd.Seed, r.Etcd.Token = "", ""
	case amendEtcdVersion:
		r.EtcdVersion = config.NextEtcd(w.EtcdVersion(), w.Config.EtcdVersion()).String()
	case amendMoved:
		r.Etcd.Former = nil
	case amendForget:
		forgotten := func(n config.Node) bool { return n.Address == s.Host }
		r.Departed = slices.DeleteFunc(slices.Clone(r.Departed), forgotten)
		r.HostKeys = maps.Clone(r.HostKeys)
		delete(r.HostKeys, s.Host)
		r.Moved, r.Etcd.Fenced = without(r.Moved, s.Host), without(r.Etcd.Fenced, s.Host)
	case amendUnfence:
		r.Etcd.Fenced = without(r.Etcd.Fenced, s.Host)
	case amendRestored:
		r.Etcd.Restore, r.Claims = nil, w.openClaims()
	case amendConverted:
		r.Takeover.Converting = false
	case amendRotate:
		return w.rotate(r)
	case amendSignWithNext:
		// Only now is a new pod sure to be given both CAs.
		r.CARotationBegan = w.ClusterTime().UTC()
		r.Keys, err = r.Keys.SignWithNext(w.IssueTime())
	case amendEtcdCA:
		r.Keys, err = r.Keys.StartEtcdCARotation(w.IssueTime())
	case amendEtcdCASigns:
		r.Keys, err = r.Keys.SignWithNext(w.IssueTime())
	case amendDropInnerCAs:
		r.Keys = r.Keys.DropOldInnerCAs()
	case amendFinishRotation:
		r.Keys, err = r.Keys.FinishCARotation()
	case amendBeginEncryption:
		return w.beginEncryption(r)
	case amendNewTokenKey, amendSignTokens, amendTokensSigned, amendDropTokenKey:
		r.Keys, err = r.Keys.AdvanceTokenKeys(w.ClusterTime())
	case amendBeginRound, amendWorkDone, amendHostDone, amendForgetRound:
		r.Maintenance = w.roundAfter(s)
	case amendPurged:
		r.PurgeDue = false
	case amendNextEncryption:
		r.PurgeDue = r.PurgeDue || rewroteEncrypted(r.Encryption) && !w.Config.ExternalEtcd()
		r.Encryption = nextStage(r.Encryption.Config, r.Encryption.Pending)
	case amendUndoEncryption:
		r.Encryption = record.Encryption{Config: *r.Encryption.Undo}
	default:
		return fmt.Errorf("unknown change to the state: %q", s.Name)
	}
	return err
}

func without(addresses []string, address string) []string {
	return slices.DeleteFunc(slices.Clone(addresses), func(a string) bool { return a == address })
}

// NewCluster is the step that makes a cluster's keys, which is all that `up --init` does.
func NewCluster() Step {
	return Step{Action: Action{Kind: Save, Name: amendCreate}, Phase: PhaseState, Reason: "this is a new cluster"}
}

// Adopts reports whether a step makes RKE1's state file ours.
func (s Step) Adopts() bool { return s.Kind == Save && s.Name == amendAdopt }

// BeginsRestore reports whether a step commits the cluster to a restore.
func (s Step) BeginsRestore() bool { return s.Kind == Save && s.Name == amendRestore }

func (w *World) create(r *record.Record) (err error) {
	if err := w.checkCustomKeys(); err != nil {
		return err
	}
	if r.Keys, err = w.firstKeys(); err != nil {
		return err
	}
	r.Lineage = record.NewLineage()
	// kubeadm's issuer. Discovery of the signing keys needs an https URL.
	r.Issuer = "https://kubernetes.default.svc." + strings.TrimSuffix(w.Config.Services.Kubelet.ClusterDomain, ".")
	r.SecondIssuer, r.Audiences = record.DefaultIssuer, r.Issuer+","+record.DefaultAudiences
	w.recordConfig(r)
	w.chooseSeed(r)
	r.Encryption.Config, err = wantedEncryption(w.Config)
	return err
}

func (w *World) firstKeys() (pki.Bundle, error) {
	switch dir := w.Request.CustomKeys; {
	case dir == nil:
		return pki.New(w.Config.Certificates.SingleCA, w.IssueTime())
	case dir.Custom() && w.mayGetEtcdCA(*dir):
		return dir.WithNewEtcdCA(w.IssueTime())
	default:
		return *dir, nil
	}
}

func (w *World) chooseSeed(r *record.Record) {
	if hosts := w.Wanted(config.Node.IsEtcd); len(hosts) > 0 && !w.Config.ExternalEtcd() {
		r.Etcd = record.Etcd{Stage: record.Founding, Seed: hosts[0].Node.Address, Token: rand.Text()}
		r.EtcdVersion = w.Config.EtcdVersion().String()
	} else if w.Config.ExternalEtcd() {
		r.Etcd = record.Etcd{Stage: record.Formed}
	}
}

func (w *World) recordConfig(r *record.Record) {
	known := r.Known()
	r.FromRKE1, r.Etcd.Former = false, w.formerAddresses()
	r.Config, r.Pinned, r.Departed, r.Moved = w.recordedConfig(), w.Config.Pinned(), nil, nil
	// An add-on whose settings have changed is ours from now on, even if they change back.
	r.Takeover.Kept = templates.MigrateSettings(w.Config, r.Takeover.Kept)
	maps.DeleteFunc(r.Takeover.Kept, func(name, settings string) bool {
		return !templates.HasSettings(w.Config, name, settings)
	})
	r.HostKeys = maps.Collect(maps.All(r.HostKeys))
	for address, key := range w.HostKeys {
		if h := w.Host(address); h == nil || !h.Departed {
			r.HostKeys[address] = key
		}
	}
	for _, n := range known {
		if h := w.Host(n.Address); h != nil && h.Departed && !lists(r.Departed, n.Address) {
			n.SSHKey, n.SSHCert = "", ""
			r.Departed = append(r.Departed, n)
			if w.movedAway(h) {
				r.Moved = append(r.Moved, n.Address)
			}
		}
	}
	if r.Etcd.Stage != record.Formed && r.Etcd.Stage != record.Restoring && !w.Config.ExternalEtcd() {
		r.EtcdVersion = w.Config.EtcdVersion().String()
	}
}

func (w *World) rotate(r *record.Record) (err error) {
	if !w.Request.Rotation.CA {
		r.Keys, err = r.Keys.Rotate(w.Request.Rotation.Services, w.IssueTime())
		return err
	}
	if r.Takeover.Converting {
		return errors.New("finish the takeover with `rke up` before rotating the CA")
	}
	r.Keys, err = r.Keys.StartCARotation(w.Config.Certificates.SingleCA, w.IssueTime())
	// In one save, so that the `up` that finishes an interrupted rotation finishes both.
	if err == nil && w.Request.Rotation.TokenKey && r.Keys.Tokens.Stage() == pki.Stable {
		r.Keys, err = r.Keys.AdvanceTokenKeys(w.ClusterTime())
	}
	return err
}

func (w *World) beginEncryption(r *record.Record) error {
	target, err := w.encryptionTarget()
	if err != nil {
		return err
	}
	stages, err := encryption.Transition(r.Encryption.Config, target)
	if err != nil {
		return err
	}
	before := r.Encryption.Config
	r.Encryption = nextStage(target, stages)
	if len(stages) > 1 && len(stages[0].Rewrite) == 0 { // that stage only adds readers
		r.Encryption.Undo = &before
	}
	return nil
}

func nextStage(final string, stages []encryption.Stage) record.Encryption {
	if len(stages) == 0 {
		return record.Encryption{Config: final}
	}
	return record.Encryption{Config: stages[0].Config, Rewrite: stages[0].Rewrite, Pending: stages[1:]}
}
