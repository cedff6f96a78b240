package plan_test

import (
	"errors"
	"hash/fnv"
	"slices"
	"strings"

	"rke/internal/pure/machine"
)

// identity is what a log says of its writer. A process keeps it when the log is deleted.
type identity struct{ cluster, member uint64 }

// raft is one etcd cluster.
type raft struct {
	id, leader uint64
	members    []machine.EtcdMember
}

var errUnhealthy = errors.New("etcdserver: unhealthy cluster")

func (s *site) cluster(id uint64) *raft {
	if i := slices.IndexFunc(s.clusters, func(r *raft) bool { return r.id == id }); i >= 0 {
		return s.clusters[i]
	}
	return nil
}

func (r *raft) member(id uint64) *machine.EtcdMember {
	if i := slices.IndexFunc(r.members, func(m machine.EtcdMember) bool { return m.ID == id }); i >= 0 {
		return &r.members[i]
	}
	return nil
}

func (r *raft) voters() []machine.EtcdMember {
	return slices.DeleteFunc(slices.Clone(r.members), func(m machine.EtcdMember) bool { return m.Learner })
}

func (h *server) peerURL() string { return "https://" + h.address + ":2380" }

func (s *site) isLive(r *raft, m machine.EtcdMember) bool {
	c := s.server(m.PeerURL).process(machine.Etcd)
	return c != nil && *c.member == identity{r.id, m.ID}
}

func (s *site) liveVoters(r *raft) []machine.EtcdMember {
	return slices.DeleteFunc(r.voters(), func(m machine.EtcdMember) bool { return !s.isLive(r, m) })
}

func (s *site) hasQuorum(r *raft) bool { return r != nil && 2*len(s.liveVoters(r)) > len(r.voters()) }

// found makes a cluster of one. The same token and URL give the same IDs, whatever the data.
func (s *site) found(h *server, token string) {
	sum := fnv.New64()
	_, _ = sum.Write([]byte(token + h.peerURL()))
	id := identity{cluster: sum.Sum64(), member: sum.Sum64() ^ 1}
	if h.wal = &id; s.cluster(id.cluster) == nil {
		founder := machine.EtcdMember{ID: id.member, PeerURL: h.peerURL()}
		s.clusters = append(s.clusters, &raft{id: id.cluster, members: []machine.EtcdMember{founder}})
	}
}

// bootEtcd reports whether the process stays up. With a log, the initial flags mean nothing.
func (s *site) bootEtcd(h *server, c *container) bool {
	switch {
	case h.wal != nil:
	case c.flag("initial-cluster-state") == "new":
		s.found(h, c.flag("initial-cluster-token"))
	default:
		h.wal = s.join(h, c.flag("initial-cluster"))
	}
	c.member = h.wal
	return h.wal != nil
}

// join needs the exact member list, a peer that answers, and an entry that has never started.
func (s *site) join(h *server, initialCluster string) *identity {
	var urls []string
	for entry := range strings.SplitSeq(initialCluster, ",") {
		_, url, _ := strings.Cut(entry, "=")
		urls = append(urls, url)
	}
	unlisted := func(m machine.EtcdMember) bool { return !slices.Contains(urls, m.PeerURL) }
	for _, r := range s.clusters {
		if len(s.liveVoters(r)) == 0 || len(r.members) != len(urls) || slices.ContainsFunc(r.members, unlisted) {
			continue
		}
		for _, m := range r.members {
			if m.PeerURL == h.peerURL() && m.Name == "" {
				return &identity{r.id, m.ID}
			}
		}
	}
	return nil
}

// reactInEtcd ends removed members, publishes names and holds elections.
func (s *site) reactInEtcd() {
	for _, h := range s.servers {
		c := h.process(machine.Etcd)
		if c == nil {
			continue
		}
		r := s.cluster(c.member.cluster)
		if m := r.member(c.member.member); m == nil && len(s.liveVoters(r)) > 0 {
			c.life = exited
		} else if m != nil && s.hasQuorum(r) {
			m.Name = c.flag("name")
		}
	}
	for _, r := range s.clusters {
		if leader := r.member(r.leader); s.hasQuorum(r) && (leader == nil || !s.isLive(r, *leader)) {
			r.leader = s.liveVoters(r)[0].ID
		}
	}
}

func (s *site) etcdStatus(h *server) machine.EtcdStatus {
	c := h.process(machine.Etcd)
	if c == nil {
		return machine.EtcdStatus{}
	}
	r := s.cluster(c.member.cluster)
	status := machine.EtcdStatus{Answers: true, ClusterID: r.id, MemberID: c.member.member}
	switch m := r.member(c.member.member); {
	case m == nil || !s.hasQuorum(r):
		status.Problem = "it has no leader"
	case m.Learner:
		status.Learner, status.Problem = true, "it is a learner"
	default:
		status.Healthy, status.Leader, status.Members = true, r.leader, slices.Clone(r.members)
	}
	return status
}

// through returns the cluster of a member that takes membership calls.
func (s *site) through(via *server) (*raft, error) {
	if via == nil || !s.healthy(via, machine.Etcd) {
		return nil, errors.New("etcdserver: request timed out")
	}
	return s.cluster(s.etcdStatus(via).ClusterID), nil
}

func (s *site) addLearner(r *raft, h *server) error {
	switch {
	case slices.ContainsFunc(r.members, func(m machine.EtcdMember) bool { return m.PeerURL == h.peerURL() }):
		return errors.New("etcdserver: Peer URLs already exists")
	case len(r.members) > len(r.voters()):
		return errors.New("etcdserver: too many learner members in cluster")
	case len(s.liveVoters(r)) < len(r.voters()):
		return errUnhealthy
	}
	r.members = append(r.members, machine.EtcdMember{ID: s.newID(), PeerURL: h.peerURL(), Learner: true})
	return nil
}

func (s *site) promote(r *raft, id uint64) error {
	m := r.member(id)
	switch {
	case m == nil || !m.Learner:
		return errors.New("etcdserver: can only promote a learner member")
	case !s.isLive(r, *m):
		return errors.New("etcdserver: can only promote a learner member which is in sync with leader")
	}
	m.Learner = false
	return nil
}

// removeMember has no quorum check, since etcd's own counts dead members as started.
func (r *raft) removeMember(id uint64) error {
	if r.member(id) == nil {
		return errors.New("etcdserver: member not found")
	}
	r.members = slices.DeleteFunc(r.members, func(m machine.EtcdMember) bool { return m.ID == id })
	return nil
}

func (s *site) moveLeader(r *raft, via *server, id uint64) error {
	if m := r.member(id); s.etcdStatus(via).MemberID != r.leader || m == nil || m.Learner || !s.isLive(r, *m) {
		return errors.New("etcdserver: not leader, or bad leader transferee")
	}
	r.leader = id
	return nil
}
