package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

const (
	retryPause     = 150 * time.Millisecond
	attemptTimeout = 10 * time.Second // longer than etcd's own limit for a proposal
)

// AddLearner adds a member that does not vote yet. A member with that peer URL counts as added.
func (c *Client) AddLearner(ctx context.Context, peerURL string) error {
	return c.change(ctx, "adding learner "+peerURL, func(ctx context.Context, l *link) error {
		_, err := l.cluster.MemberAdd(needLeader(ctx), &pb.MemberAddRequest{PeerURLs: []string{peerURL}, IsLearner: true})
		return l.unlessDone(ctx, err, func(members []machine.EtcdMember) bool {
			return slices.ContainsFunc(members, func(m machine.EtcdMember) bool { return m.PeerURL == peerURL })
		})
	})
}

// Promote makes a learner a voter, once it has caught up.
func (c *Client) Promote(ctx context.Context, id uint64) error {
	return c.change(ctx, fmt.Sprintf("promoting member %x", id), func(ctx context.Context, l *link) error {
		_, err := l.cluster.MemberPromote(needLeader(ctx), &pb.MemberPromoteRequest{ID: id})
		return l.unlessDone(ctx, err, func(members []machine.EtcdMember) bool {
			return slices.ContainsFunc(members, func(m machine.EtcdMember) bool { return m.ID == id && !m.Learner })
		})
	})
}

// Remove takes a member out of the cluster. Send it to a voter that stays.
func (c *Client) Remove(ctx context.Context, id uint64) error {
	return c.change(ctx, fmt.Sprintf("removing member %x", id), func(ctx context.Context, l *link) error {
		_, err := l.cluster.MemberRemove(needLeader(ctx), &pb.MemberRemoveRequest{ID: id})
		return l.unlessDone(ctx, err, func(members []machine.EtcdMember) bool {
			return !slices.ContainsFunc(members, func(m machine.EtcdMember) bool { return m.ID == id })
		})
	})
}

// MoveLeader hands leadership to the voter id. Send it to the leader.
func (c *Client) MoveLeader(ctx context.Context, id uint64) error {
	return c.change(ctx, fmt.Sprintf("moving leadership to member %x", id), func(ctx context.Context, l *link) error {
		_, err := l.maintenance.MoveLeader(needLeader(ctx), &pb.MoveLeaderRequest{TargetID: id})
		if err != nil {
			if now, _ := l.maintenance.Status(ctx, &pb.StatusRequest{}); now != nil && now.Leader == id {
				return nil
			}
		}
		return err
	})
}

// unlessDone drops err if the member list shows the change. That settles a lost reply, and a
// repeated request that etcd refuses for another reason before it sees that nothing is left to do.
func (l *link) unlessDone(ctx context.Context, err error, done func([]machine.EtcdMember) bool) error {
	if err == nil {
		return nil
	}
	members, listErr := l.members(ctx)
	switch {
	case listErr == nil && done(members):
		return nil
	case listErr != nil && says(l.explain(err), rpctypes.ErrPeerURLExist, rpctypes.ErrMemberNotLearner, rpctypes.ErrMemberNotFound):
		return listErr
	}
	return err
}

// change repeats an idempotent request for as long as etcd's answer means "not yet".
func (c *Client) change(ctx context.Context, doing string, request func(context.Context, *link) error) error {
	return c.failed(doing, retry.Until(ctx, retryPause, func() error {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		l, _, err := c.sharedLink(attempt)
		if err == nil {
			err = l.explain(request(attempt, l))
		}
		if err == nil || ctx.Err() != nil || meansWait(err) {
			return err
		}
		return retry.Fatal(err)
	}))
}

func meansWait(err error) bool {
	return errors.Is(err, errNoAnswer) || errors.Is(err, errLinkLost) || says(err,
		rpctypes.ErrUnhealthy, rpctypes.ErrMemberLearnerNotReady, rpctypes.ErrMemberNotEnoughStarted,
		rpctypes.ErrNoLeader, rpctypes.ErrLeaderChanged, rpctypes.ErrTimeout, rpctypes.ErrTooManyRequests,
		rpctypes.ErrStopped, rpctypes.ErrNotCapable, context.DeadlineExceeded, refusal("raft proposal dropped"))
}

// says compares text, because a follower passes on the leader's errors without their codes.
func says(err error, answers ...error) bool {
	var said refusal
	return errors.As(err, &said) && slices.ContainsFunc(answers, func(answer error) bool {
		return strings.Contains(string(said), answer.Error())
	})
}
