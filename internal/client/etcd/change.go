package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

const (
	retryPause     = 150 * time.Millisecond
	attemptTimeout = 10 * time.Second // longer than etcd's own limit for a proposal
)

// AddLearner adds a member that does not vote yet. A member with that peer URL counts as added.
func (c *Client) AddLearner(ctx context.Context, peerURL string) error {
	return c.change(ctx, "adding learner "+peerURL, func(ctx context.Context, conn *connection) error {
		_, err := conn.MemberAddAsLearner(clientv3.WithRequireLeader(ctx), []string{peerURL})
		return conn.unlessDone(ctx, err, func(members []machine.EtcdMember) bool {
			return slices.ContainsFunc(members, func(m machine.EtcdMember) bool { return m.PeerURL == peerURL })
		})
	})
}

// Promote makes a learner a voter, once it has caught up.
func (c *Client) Promote(ctx context.Context, id uint64) error {
	return c.change(ctx, fmt.Sprintf("promoting member %x", id), func(ctx context.Context, conn *connection) error {
		_, err := conn.MemberPromote(clientv3.WithRequireLeader(ctx), id)
		return conn.unlessDone(ctx, err, func(members []machine.EtcdMember) bool {
			return slices.ContainsFunc(members, func(m machine.EtcdMember) bool { return m.ID == id && !m.Learner })
		})
	})
}

// Remove takes a member out of the cluster. Send it to a voter that stays.
func (c *Client) Remove(ctx context.Context, id uint64) error {
	return c.change(ctx, fmt.Sprintf("removing member %x", id), func(ctx context.Context, conn *connection) error {
		_, err := conn.MemberRemove(clientv3.WithRequireLeader(ctx), id)
		return conn.unlessDone(ctx, err, func(members []machine.EtcdMember) bool {
			return !slices.ContainsFunc(members, func(m machine.EtcdMember) bool { return m.ID == id })
		})
	})
}

// SetPeerURL tells the cluster where a member is to be reached from now on.
func (c *Client) SetPeerURL(ctx context.Context, id uint64, peerURL string) error {
	doing := fmt.Sprintf("moving member %x to %s", id, peerURL)
	return c.change(ctx, doing, func(ctx context.Context, conn *connection) error {
		_, err := conn.MemberUpdate(clientv3.WithRequireLeader(ctx), id, []string{peerURL})
		return conn.unlessDone(ctx, err, func(members []machine.EtcdMember) bool {
			return slices.ContainsFunc(members, func(m machine.EtcdMember) bool {
				return m.ID == id && m.PeerURL == peerURL
			})
		})
	})
}

// MoveLeader hands leadership to the voter id. Send it to the leader.
func (c *Client) MoveLeader(ctx context.Context, id uint64) error {
	doing := fmt.Sprintf("moving leadership to member %x", id)
	return c.change(ctx, doing, func(ctx context.Context, conn *connection) error {
		_, err := conn.MoveLeader(clientv3.WithRequireLeader(ctx), id)
		if err != nil {
			if now, _ := conn.Status(ctx, ""); now != nil && now.Leader == id {
				return nil
			}
		}
		return err
	})
}

// unlessDone drops err if the member list shows the change. That settles a lost reply, and a
// repeated request that etcd refuses for another reason before it sees that nothing is left to do.
func (conn *connection) unlessDone(ctx context.Context, err error, done func([]machine.EtcdMember) bool) error {
	if err == nil {
		return nil
	}
	members, listErr := conn.members(ctx)
	maybeDone := isServerError(err, rpctypes.ErrPeerURLExist, rpctypes.ErrMemberNotLearner, rpctypes.ErrMemberNotFound)
	switch {
	case listErr == nil && done(members):
		return nil
	case listErr != nil && maybeDone:
		return listErr
	}
	return err
}

// change repeats an idempotent request for as long as etcd's answer means "not yet".
func (c *Client) change(ctx context.Context, doing string, request func(context.Context, *connection) error) error {
	return c.wrapError(doing, retry.Until(ctx, retryPause, func() error {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		conn, _, err := c.sharedConnection(attempt)
		if err == nil {
			err = request(attempt, conn)
		}
		if err == nil || ctx.Err() != nil || isTransient(err) {
			return err
		}
		return retry.Fatal(err)
	}))
}

func isTransient(err error) bool {
	return errors.Is(err, errNoAnswer) || errors.Is(err, errConnectionLost) || isServerError(err,
		rpctypes.ErrUnhealthy, rpctypes.ErrMemberLearnerNotReady, rpctypes.ErrMemberNotEnoughStarted,
		rpctypes.ErrNoLeader, rpctypes.ErrLeaderChanged, rpctypes.ErrTimeout, rpctypes.ErrTooManyRequests,
		rpctypes.ErrStopped, rpctypes.ErrNotCapable, context.DeadlineExceeded, serverError("raft proposal dropped"))
}

// isServerError compares text, because a follower passes on the leader's errors without their codes.
func isServerError(err error, answers ...error) bool {
	_, known := errors.AsType[rpctypes.EtcdError](err)
	_, other := errors.AsType[serverError](err)
	return (known || other) && slices.ContainsFunc(answers, func(answer error) bool {
		return strings.Contains(err.Error(), answer.Error())
	})
}
