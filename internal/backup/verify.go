package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rke/internal/client/snapshot"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/encryption"
	"rke/internal/pure/record"
	"rke/internal/rke1"
	"rke/pki"
)

// Verified describes a snapshot that can be restored.
type Verified struct {
	Where      string `json:"where"`
	Digest     string `json:"sha256"`
	Size       int64  `json:"databaseSize"`
	Revision   int64  `json:"revision"`
	Kubernetes string `json:"kubernetesVersion"`
	Etcd       string `json:"etcdVersion"`
	// Keys says where the keys that fit it are.
	Keys string `json:"keys"`
	// OtherCluster means that a restore needs --from-other-cluster.
	OtherCluster bool `json:"otherCluster"`
}

// Restorable is a verified database, with a record that can run it.
type Restorable struct {
	Verified
	db     *snapshot.Snapshot
	Record record.Record
	found  foundCopy
}

// Verify makes the checks that a restore makes of a snapshot.
func (s *Store) Verify(ctx context.Context, source Source) (v Verified, err error) {
	err = InTempDir(func(dir string) error {
		f, err := s.fetchAndFit(ctx, source, dir)
		if v = f.Verified; err != nil || s.World.Record.Exists() {
			return err
		}
		v.OtherCluster, err = s.judgeByHosts(source.Name, f.found)
		return err
	})
	return v, err
}

// judgeByHosts lets the hosts' state stand in for a missing state file in saying whose a snapshot is.
func (s *Store) judgeByHosts(name string, found foundCopy) (other bool, err error) {
	copies, err := s.World.StateCopies()
	if len(copies) == 0 || slices.ContainsFunc(copies, func(c plan.StateCopy) bool { return c.Owns(found.packed) }) {
		return false, err
	}
	choice := chooser{owner: copies[0].Record, fromOther: s.FromOtherCluster}
	if !choice.offer(found) {
		return true, choice.refusal(name)
	}
	return choice.isOther(found.packed), nil
}

func (s *Store) fetchAndFit(ctx context.Context, source Source, dir string) (Restorable, error) {
	db, found, err := s.findSnapshot(ctx, source, dir)
	if err != nil {
		return Restorable{}, err
	}
	where, choice := found.where, s.newChooser()
	if !db.HasChecksum {
		s.Log.Warnf("[etcd] %s has no checksum, so only its structure was checked. "+
			"If it is a copy of a member's db file, it may lack the last writes", where)
	}
	f, err := s.fit(db, source)
	if err != nil {
		return f, fmt.Errorf("cannot use %s: %w", where, err)
	}
	f.found, f.Verified = found, Verified{
		Where: where, Digest: db.Digest, Size: db.Size, Revision: db.Revision,
		Kubernetes: f.Record.Pinned.KubernetesVersion, Etcd: f.Record.EtcdVersion,
		Keys: f.Keys, OtherCluster: choice.isOther(found.packed),
	}
	return f, nil
}

func (s *Store) fit(db *snapshot.Snapshot, source Source) (f Restorable, err error) {
	f.db = db
	if f.Record, f.Keys, err = s.recordFor(db, source); err != nil {
		return f, err
	}
	if source.CustomKeys != nil {
		keys := source.CustomKeys.WithNewerTokenKeys(f.Record.Keys)
		if keys.ID() != f.Record.ID() {
			return f, fmt.Errorf("the certificate directory has another service-account key than %s", f.Keys)
		}
		f.Record.Keys = keys
	}
	own := len(db.State) > 0 && !source.UseLocalState
	if err := db.Fits(f.Record, s.File); err != nil {
		remedy := "; use the state file from the time of the snapshot"
		if errors.Is(err, snapshot.ErrNoCA) {
			remedy = ""
		} else if own {
			remedy += ", with --use-local-state"
		}
		return f, fmt.Errorf("the keys in %s do not fit: %w%s", f.Keys, err, remedy)
	}
	if err := checkAuthority(f.Record.Keys); err != nil {
		return f, err
	}
	if !own {
		if err := s.fitKubernetes(&f.Record, db); err != nil {
			return f, err
		}
	}
	f.Record, err = runnable(f.Record, db)
	return f, err
}

// recordFor prefers the snapshot's own state, then the local one, then the hosts' copy.
func (s *Store) recordFor(db *snapshot.Snapshot, source Source) (r record.Record, where string, err error) {
	if len(db.State) > 0 && !source.UseLocalState {
		if r, err = record.Decode(db.State); err != nil {
			err = fmt.Errorf("the state file in it is unusable (%w); "+
				"--use-local-state takes %s instead", err, s.World.Paths.State)
		}
		return r, "the snapshot's state file", err
	}
	if s.World.Record.Exists() {
		return s.World.Record, s.World.Paths.State, nil
	}
	copies, err := s.World.StateCopies()
	if len(copies) > 0 {
		return copies[0].Record, "the state on " + copies[0].Host.Name(), nil
	}
	if err != nil || source.CustomKeys == nil {
		return r, "", errors.Join(err, fmt.Errorf("it needs the keys that it was written with, "+
			"and there is no usable state file at %s", s.World.Paths.State))
	}
	r = record.Record{Keys: *source.CustomKeys, Issuer: record.DefaultIssuer, Audiences: record.DefaultAudiences}
	settings := s.File.Services.KubeAPI.SecretsEncryptionConfig
	if !settings.Disabled && len(settings.CustomConfig) > 0 {
		r.Encryption.Config, err = encryption.FromCustom(settings.CustomConfig)
	}
	return r, "the certificate directory", err
}

func checkAuthority(keys pki.Bundle) error {
	for _, ca := range []pki.CA{pki.KubeCA, pki.EtcdCA} {
		chain, err := pki.Describe(keys.Authority(ca).Signer.Cert)
		if err != nil {
			return err
		}
		if len(chain) > 0 && time.Now().After(chain[0].NotAfter) {
			return fmt.Errorf("its CA %s expired on %s", chain[0].Subject, chain[0].NotAfter.Format(time.DateOnly))
		}
	}
	return nil
}

// fitKubernetes gives a record from another time the version that wrote the data.
func (s *Store) fitKubernetes(r *record.Record, db *snapshot.Snapshot) error {
	nodes, found, err := db.KubeletVersion(s.etcdPrefix())
	if err != nil || !found {
		return err
	}
	recorded := r.Pinned.KubernetesVersion
	if v := plan.VersionForData(recorded, s.World.Config.KubernetesVersion, nodes); v != recorded {
		s.Log.Warnf("[etcd] The snapshot's nodes ran %s, so it needs that version and not the state file's", v)
		r.Pinned.KubernetesVersion = v
	}
	return nil
}

// runnable completes a record of RKE1's, and has etcd be of the minor version that wrote the database.
func runnable(r record.Record, db *snapshot.Snapshot) (record.Record, error) {
	if written, err := config.ParseVersion(db.StorageVersion); err == nil {
		if recorded, _ := config.ParseVersion(r.EtcdVersion); recorded.Minor != written.Minor {
			versions := config.SupportedVersions()
			runsIt := func(v config.Version) bool { return config.EtcdFor(v).Minor == written.Minor }
			i := slices.IndexFunc(versions, runsIt)
			if i < 0 {
				return r, fmt.Errorf("etcd %d.%d wrote it, which this rke does not run", written.Major, written.Minor)
			}
			r.EtcdVersion = config.EtcdFor(versions[i]).String()
		}
	}
	if !r.FromRKE1 {
		return r, nil
	}
	r.Etcd.Stage = record.Formed // whatever RKE1's file says: there is data
	return rke1.CompleteRecord(r)
}
