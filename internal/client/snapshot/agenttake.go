package snapshot

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"rke/internal/client/etcd"
	"rke/internal/pure/record"
	"rke/pki"
)

// take writes a snapshot under a temporary name, reads it back as a restore would, and then names it.
// One that lacks the right keys is kept, since they may lie elsewhere: keysErr says what is wrong with it.
func (a *agent) take(ctx context.Context, name string) (keysErr, err error) {
	state, r, keysErr := a.readState()
	work := workDir{dir: a.Dir, checkSpace: checkAgentSpace, unnamed: len(a.EncryptTo) > 0}
	zip, err := work.create(Extension)
	if err != nil {
		return nil, err
	}
	defer func() { _ = zip.discard() }()
	if err := errors.Join(a.capture(ctx, name, state, zip.File), zip.Sync()); err != nil {
		return nil, err
	}
	db, err := unpack(ctx, zip.path, work, nil)
	if err != nil {
		return nil, err
	}
	if keysErr == nil {
		keysErr = db.Fits(r, r.Config)
	}
	if err := db.Close(); err != nil {
		return nil, err
	}
	finished := zip.path
	if len(a.EncryptTo) > 0 {
		finished = filepath.Join(a.Dir, tempPrefix+rand.Text()+Extension)
		defer func() { _ = os.Remove(finished) }()
		err = Encrypt(ctx, zip.path, finished, name, a.EncryptTo)
	}
	if err == nil && keysErr == nil {
		err = AddLabel(finished, a.Lineage)
	}
	if err != nil {
		return nil, err
	}
	return keysErr, a.store.commit(finished, name)
}

// readState returns what it could read even with an error: a later rke may understand the file.
func (a *agent) readState() ([]byte, record.Record, error) {
	state, err := os.ReadFile(a.StateFile)
	if err != nil || !json.Valid(state) {
		err = cmp.Or(err, errors.New("it is not JSON"))
		return nil, record.Record{}, fmt.Errorf("it lacks the state file (%w); run rke up", err)
	}
	r, err := record.Decode(state)
	if err != nil {
		err = fmt.Errorf("its state file is unusable (%w); run rke up", err)
	}
	return state, r, err
}

// captureEtcd refuses a member without quorum, whose stale data would in time displace good snapshots.
func (a *agent) captureEtcd(ctx context.Context, name string, state []byte, file *os.File) error {
	if a.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.Timeout)
		defer cancel()
	}
	config, err := pki.ClientFromFiles(os.ReadFile, a.CAFile, a.CertFile, a.KeyFile)
	if err != nil {
		return fmt.Errorf("reading the etcd client certificate: %w", err)
	}
	client, err := etcd.Open(nil, a.Endpoint, config)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	status := client.Status(ctx)
	if !status.Healthy {
		return fmt.Errorf("etcd at %s is not healthy: %s", a.Endpoint, status.Problem)
	}
	for _, alarm := range status.Alarms {
		if alarm.Kind == "CORRUPT" && (alarm.MemberID == status.MemberID || alarm.MemberID == 0) {
			return fmt.Errorf("etcd at %s has a corruption alarm", a.Endpoint)
		}
	}
	// The zip is no larger than the database. The copy that verifies it is checked when it is made.
	if err := checkAgentSpace(a.Dir, status.Size); err != nil {
		return err
	}
	return Save(ctx, func(w io.Writer) (int64, error) { return client.Snapshot(ctx, w) }, name, state, file)
}
