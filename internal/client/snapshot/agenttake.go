package snapshot

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"rke/internal/client/etcd"
	"rke/internal/pure/record"
)

// take writes a snapshot under a temporary name, reads it back as a restore would, and then names it.
// One that lacks the right keys is kept, since they may lie elsewhere: keysErr says what is wrong with it.
func (a *agent) take(ctx context.Context, name string) (keysErr, err error) {
	state, r, keysErr := a.readState()
	file, err := os.CreateTemp(a.Dir, tempPrefix+"*"+Extension)
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if err := errors.Join(a.capture(ctx, name, state, file), file.Sync(), file.Close()); err != nil {
		return nil, err
	}
	db, err := unpack(ctx, file.Name(), workDir{a.Dir, checkAgentSpace})
	if err != nil {
		return nil, err
	}
	if keysErr == nil {
		keysErr = db.Fits(r, r.Config)
	}
	if err = db.Close(); err == nil && keysErr == nil {
		err = AddLabel(file.Name(), a.Lineage)
	}
	if err != nil {
		return nil, err
	}
	return keysErr, a.store.commit(file.Name(), name)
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
	config, err := a.clientTLS()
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

// clientTLS reads the files each time, since they are rotated under a running agent.
func (a *agent) clientTLS() (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(a.CertFile, a.KeyFile)
	if err != nil {
		return nil, err
	}
	authorities, err := os.ReadFile(a.CAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("%s holds no certificate", a.CAFile)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, MinVersion: tls.VersionTLS12}, nil
}
