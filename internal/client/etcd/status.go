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

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"

	"rke/internal/pure/machine"
)

const statusTimeout = 2 * time.Second

// Status asks the member how it is, in one round trip on an open connection. It changes nothing,
// not even the raft log. Problem is empty exactly when the member is Healthy.
func (c *Client) Status(ctx context.Context) machine.EtcdStatus {
	for retried := false; ; retried = true {
		l, reused, err := c.sharedLink(ctx)
		if err != nil {
			return machine.EtcdStatus{Problem: err.Error()}
		}
		seen, err := l.probe(ctx)
		if err == nil {
			return seen
		}
		if !seen.Answers && ctx.Err() == nil {
			l.close()
		}
		// An old connection may have died unnoticed, which says nothing of the member today.
		if retried || !reused || !errors.Is(err, errLinkLost) {
			seen.Problem = err.Error()
			return seen
		}
	}
}

func (l *link) probe(ctx context.Context) (machine.EtcdStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var (
		calls            sync.WaitGroup
		members          []machine.EtcdMember
		readErr, listErr error
	)
	calls.Go(func() {
		_, err := l.kv.Range(needLeader(ctx), &pb.RangeRequest{Key: []byte("health"), CountOnly: true})
		readErr = l.explain(err)
	})
	calls.Go(func() { members, listErr = l.members(ctx) })
	answer, err := l.maintenance.Status(ctx, &pb.StatusRequest{})
	calls.Wait()
	if err != nil {
		return machine.EtcdStatus{}, l.explain(err)
	}
	seen := statusOf(answer)
	err = cmp.Or(readErr, listErr)
	switch {
	case seen.Learner:
		return seen, errors.New("it is a learner, not yet a voter")
	case says(err, rpctypes.ErrNoLeader):
		return seen, errors.New("it has no leader, so no quorum")
	case errors.Is(err, errNoAnswer):
		return seen, errors.New("a read that needs a quorum timed out")
	case err != nil:
		return seen, fmt.Errorf("a read failed: %w", err)
	}
	seen.Healthy, seen.Members = true, members
	return seen, nil
}

// needLeader makes a member that has no leader refuse at once.
func needLeader(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, rpctypes.MetadataRequireLeaderKey, rpctypes.MetadataHasLeader)
}

func (l *link) members(ctx context.Context) ([]machine.EtcdMember, error) {
	answer, err := l.cluster.MemberList(needLeader(ctx), &pb.MemberListRequest{Linearizable: true})
	if err != nil {
		return nil, l.explain(err)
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

func statusOf(answer *pb.StatusResponse) machine.EtcdStatus {
	return machine.EtcdStatus{
		Answers:   true,
		Learner:   answer.IsLearner,
		ClusterID: answer.GetHeader().GetClusterId(),
		MemberID:  answer.GetHeader().GetMemberId(),
		Leader:    answer.Leader,
		Index:     answer.RaftIndex,
		Revision:  answer.GetHeader().GetRevision(),
		Size:      answer.DbSize,
		SizeInUse: answer.DbSizeInUse,
		Version:   answer.Version,
		Alarms:    alarmsIn(answer.Errors),
	}
}

var alarmText = regexp.MustCompile(`(?:memberID:\s*(\d+)\s+)?alarm:\s*(\w+)`)

// alarmsIn reads alarms from a status answer. The call that lists them needs a quorum and
// appends to the raft log each time.
func alarmsIn(complaints []string) []machine.EtcdAlarm {
	var alarms []machine.EtcdAlarm
	for _, complaint := range complaints {
		if match := alarmText.FindStringSubmatch(complaint); match != nil {
			id, _ := strconv.ParseUint(match[1], 10, 64) // etcd leaves out an ID of zero
			alarms = append(alarms, machine.EtcdAlarm{MemberID: id, Kind: match[2]})
		}
	}
	slices.SortFunc(alarms, func(a, b machine.EtcdAlarm) int {
		return cmp.Or(cmp.Compare(a.MemberID, b.MemberID), cmp.Compare(a.Kind, b.Kind))
	})
	return alarms
}
