package etcd

import (
	"context"
	"fmt"
	"io"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"rke/internal/pure/machine"
)

const (
	stallTimeout    = time.Minute
	databaseTimeout = 10 * time.Minute // for calls that go through the whole database
	disarmTimeout   = 30 * time.Second
)

// Snapshot streams the member's database, followed by its SHA-256, and returns the bytes written.
// It needs no quorum, and may take any time as long as data keeps coming.
func (c *Client) Snapshot(ctx context.Context, w io.Writer) (written int64, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("no data came for %s", stallTimeout)) })
	defer stall.Stop()
	err = c.withOwnConnection(ctx, "taking a snapshot", func(conn *connection) error {
		stream, err := conn.Snapshot(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = stream.Close() }()
		written, err = io.Copy(w, timedReader{stream, stall})
		return err
	})
	return written, err
}

// timedReader runs a timer only during reads, so that a slow writer does not count as a stall.
type timedReader struct {
	reader io.Reader
	stall  *time.Timer
}

func (r timedReader) Read(p []byte) (int, error) {
	r.stall.Reset(stallTimeout)
	defer r.stall.Stop()
	return r.reader.Read(p)
}

// Defragment gives the member's free pages back to the disk. The member serves nothing meanwhile.
func (c *Client) Defragment(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	return c.withOwnConnection(ctx, "defragmenting", func(conn *connection) error {
		_, err := conn.Defragment(ctx, "")
		return err
	})
}

// Compact drops the history before a revision, and returns when this member has freed its pages.
func (c *Client) Compact(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	return c.withOwnConnection(ctx, "compacting", func(conn *connection) error {
		_, err := conn.Compact(clientv3.WithRequireLeader(ctx), revision, clientv3.WithCompactPhysical())
		if isServerError(err, rpctypes.ErrCompacted) {
			return nil
		}
		return err
	})
}

// Disarm clears an alarm.
func (c *Client) Disarm(ctx context.Context, alarm machine.EtcdAlarm) error {
	kind, known := pb.AlarmType_value[alarm.Kind]
	if !known {
		return fmt.Errorf("etcd has no alarm called %q", alarm.Kind)
	}
	ctx, cancel := context.WithTimeout(ctx, disarmTimeout)
	defer cancel()
	request := &clientv3.AlarmMember{MemberID: alarm.MemberID, Alarm: pb.AlarmType(kind)}
	return c.change(ctx, "clearing the "+alarm.Kind+" alarm", func(ctx context.Context, conn *connection) error {
		_, err := conn.AlarmDisarm(clientv3.WithRequireLeader(ctx), request)
		return err
	})
}

// Hash digests the keys up to a revision; 0 means the newest. Members that agree give the same hash.
func (c *Client) Hash(ctx context.Context, revision int64) (hash uint32, err error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	err = c.withOwnConnection(ctx, "hashing the keys", func(conn *connection) error {
		answer, err := conn.HashKV(ctx, "", revision)
		if err == nil {
			hash = answer.Hash
		}
		return err
	})
	return hash, err
}
