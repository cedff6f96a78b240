package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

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
	err = c.alone(ctx, "taking a snapshot", func(l *link) error {
		stream, err := l.maintenance.Snapshot(ctx, &pb.SnapshotRequest{})
		if err != nil {
			return err
		}
		for {
			stall.Reset(stallTimeout)
			part, err := stream.Recv()
			stall.Stop()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			n, err := w.Write(part.Blob)
			written += int64(n)
			if err != nil {
				return err
			}
		}
	})
	return written, err
}

// Defragment gives the member's free pages back to the disk. The member serves nothing meanwhile.
func (c *Client) Defragment(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	return c.alone(ctx, "defragmenting", func(l *link) error {
		_, err := l.maintenance.Defragment(ctx, &pb.DefragmentRequest{})
		return err
	})
}

// Compact drops the history before a revision, and returns when this member has freed its pages.
func (c *Client) Compact(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	return c.alone(ctx, "compacting", func(l *link) error {
		_, err := l.kv.Compact(needLeader(ctx), &pb.CompactionRequest{Revision: revision, Physical: true})
		if says(l.explain(err), rpctypes.ErrCompacted) {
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
	request := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: pb.AlarmType(kind)}
	return c.change(ctx, "clearing the "+alarm.Kind+" alarm", func(ctx context.Context, l *link) error {
		_, err := l.maintenance.Alarm(needLeader(ctx), request)
		return err
	})
}

// Hash digests the keys up to a revision; 0 means the newest. Members that agree give the same hash.
func (c *Client) Hash(ctx context.Context, revision int64) (hash uint32, err error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	err = c.alone(ctx, "hashing the keys", func(l *link) error {
		answer, err := l.maintenance.HashKV(ctx, &pb.HashKVRequest{Revision: revision})
		hash = answer.GetHash()
		return err
	})
	return hash, err
}
