package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"rke/internal/pure/machine"
)

const statusTimeout = 2 * time.Second

// Status asks the member how it is, in one round trip on an open connection. It changes nothing,
// not even the raft log. Problem is empty exactly when the member is Healthy.
func (c *Client) Status(ctx context.Context) machine.EtcdStatus {
	for retried := false; ; retried = true {
		conn, reused, err := c.sharedConnection(ctx)
		if err != nil {
			return machine.EtcdStatus{Problem: err.Error()}
		}
		seen, err := conn.probe(ctx)
		if err == nil {
			return seen
		}
		if !seen.Answers && ctx.Err() == nil {
			conn.close()
		}
		// An old connection may have died unnoticed, which says nothing of the member today.
		if retried || !reused || !errors.Is(err, errConnectionLost) {
			seen.Problem = err.Error()
			return seen
		}
	}
}

func (conn *connection) probe(ctx context.Context) (machine.EtcdStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var (
		calls            sync.WaitGroup
		members          []machine.EtcdMember
		readErr, listErr error
	)
	calls.Go(func() { _, readErr = conn.Get(clientv3.WithRequireLeader(ctx), "health", clientv3.WithCountOnly()) })
	calls.Go(func() { members, listErr = conn.members(ctx) })
	answer, err := conn.Status(ctx, "")
	calls.Wait()
	if err != nil {
		return machine.EtcdStatus{}, err
	}
	seen := statusOf(answer)
	err = cmp.Or(readErr, listErr)
	switch {
	case seen.Learner:
		return seen, errors.New("it is a learner, not yet a voter")
	case isServerError(err, rpctypes.ErrNoLeader):
		return seen, errors.New("it has no leader, so no quorum")
	case errors.Is(err, errNoAnswer):
		return seen, errors.New("a read that needs a quorum timed out")
	case err != nil:
		return seen, fmt.Errorf("a read failed: %w", err)
	}
	seen.Healthy, seen.Members = true, members
	return seen, nil
}

func (conn *connection) members(ctx context.Context) ([]machine.EtcdMember, error) {
	answer, err := conn.MemberList(clientv3.WithRequireLeader(ctx))
	if err != nil {
		return nil, err
	}
	var members []machine.EtcdMember
	for _, m := range answer.Members {
		member := machine.EtcdMember{ID: m.ID, Name: m.Name, Learner: m.IsLearner}
		if len(m.PeerURLs) > 0 {
			member.PeerURL = m.PeerURLs[0]
		}
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b machine.EtcdMember) int { return cmp.Compare(a.ID, b.ID) })
	return members, nil
}

func statusOf(answer *clientv3.StatusResponse) machine.EtcdStatus {
	return machine.EtcdStatus{
		Answers:   true,
		Learner:   answer.IsLearner,
		ClusterID: answer.Header.GetClusterId(),
		MemberID:  answer.Header.GetMemberId(),
		Leader:    answer.Leader,
		Index:     answer.RaftIndex,
		Revision:  answer.Header.GetRevision(),
		Size:      answer.DbSize,
		SizeInUse: answer.DbSizeInUse,
		Version:   answer.Version,
		Alarms:    alarmsIn(answer.Errors),
	}
}

var alarmText = regexp.MustCompile(`(?:memberID:\s*(\d+)\s+)?alarm:\s*(\w+)`)

// alarmsIn reads alarms from a status answer. The call that lists them needs a quorum and
// appends to the raft log each time.
func alarmsIn(messages []string) []machine.EtcdAlarm {
	var alarms []machine.EtcdAlarm
	for _, message := range messages {
		if match := alarmText.FindStringSubmatch(message); match != nil {
			id, _ := strconv.ParseUint(match[1], 10, 64) // etcd leaves out an ID of zero
			alarms = append(alarms, machine.EtcdAlarm{MemberID: id, Kind: match[2]})
		}
	}
	slices.SortFunc(alarms, func(a, b machine.EtcdAlarm) int {
		return cmp.Or(cmp.Compare(a.MemberID, b.MemberID), cmp.Compare(a.Kind, b.Kind))
	})
	return alarms
}
