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
	// versionLags keeps the cluster's version from following that of its members.
	versionLags bool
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

func peerURLAt(address string) string { return "https://" + address + ":2380" }

// answersAt reports whether the host's etcd listens at one of the host's URLs, with a certificate for it.
func (h *server) answersAt(url, listenFlag string) bool {
	c := h.process(machine.Etcd)
	if c == nil {
		return false
	}
	listen := c.flag(listenFlag)
	return (strings.Contains(listen, "//0.0.0.0:") || strings.Contains(listen, url)) &&
		c.certificate("cert-file").VerifyHostname(addressIn(url)) == nil
}

// canBind is false if etcd is to listen at an address that the host does not have.
func (h *server) canBind(c *container) bool {
	return !slices.ContainsFunc(strings.Split(c.flag("listen-peer-urls"), ","), func(url string) bool {
		return !slices.Contains([]string{"0.0.0.0", h.address, h.private}, addressIn(url))
	})
}

// hostOf returns the host on which a member takes part, or nil. Its peer URL has to lead there, if it has peers.
func (s *site) hostOf(r *raft, m machine.EtcdMember) *server {
	runsIt := func(h *server) bool {
		c := h.process(machine.Etcd)
		return c != nil && *c.member == identity{r.id, m.ID}
	}
	if h := s.at(m.PeerURL); runsIt(h) && h.answersAt(m.PeerURL, "listen-peer-urls") {
		return h
	}
	if i := slices.IndexFunc(s.servers, runsIt); i >= 0 && len(r.members) == 1 {
		return s.servers[i]
	}
	return nil
}

func (s *site) isLive(r *raft, m machine.EtcdMember) bool { return s.hostOf(r, m) != nil }

func (s *site) liveVoters(r *raft) []machine.EtcdMember {
	return slices.DeleteFunc(r.voters(), func(m machine.EtcdMember) bool { return !s.isLive(r, m) })
}

func (s *site) hasQuorum(r *raft) bool { return r != nil && 2*len(s.liveVoters(r)) > len(r.voters()) }

// found makes a cluster of one. The same token and URL give the same IDs, whatever the data.
func (s *site) found(h *server, token, peerURL string) {
	sum := fnv.New64()
	_, _ = sum.Write([]byte(token + peerURL))
	id := identity{cluster: sum.Sum64(), member: sum.Sum64() ^ 1}
	if h.wal = &id; s.cluster(id.cluster) == nil {
		founder := machine.EtcdMember{ID: id.member, PeerURL: peerURL}
		s.clusters = append(s.clusters, &raft{id: id.cluster, members: []machine.EtcdMember{founder}})
	}
}

// bootEtcd reports whether the process stays up. With a log, the initial flags mean nothing.
func (s *site) bootEtcd(h *server, c *container) bool {
	peerURL := c.flag("initial-advertise-peer-urls")
	switch {
	case !h.canBind(c):
		return false
	case h.wal != nil:
	case c.flag("initial-cluster-state") == "new":
		s.found(h, c.flag("initial-cluster-token"), peerURL)
	default:
		h.wal = s.join(peerURL, c.flag("initial-cluster"))
	}
	c.member = h.wal
	return h.wal != nil
}

// join needs the exact member list, a peer that answers, and an entry that has never started.
func (s *site) join(peerURL, initialCluster string) *identity {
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
			if m.PeerURL == peerURL && m.Name == "" {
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
	status := machine.EtcdStatus{Answers: true, ClusterID: r.id, MemberID: c.member.member, Size: h.databaseSize}
	switch m := r.member(c.member.member); {
	case m == nil || !s.hasQuorum(r) || s.hostOf(r, *m) != h:
		status.Problem = "it has no leader"
	case m.Learner:
		status.Learner, status.Problem = true, "it is a learner"
	default:
		status.Healthy, status.Leader, status.Members = true, r.leader, slices.Clone(r.members)
		status.Alarms = s.api.alarms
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

func (s *site) addLearner(r *raft, peerURL string) error {
	switch {
	case slices.ContainsFunc(r.members, func(m machine.EtcdMember) bool { return m.PeerURL == peerURL }):
		return errors.New("etcdserver: Peer URLs already exists")
	case len(r.members) > len(r.voters()):
		return errors.New("etcdserver: too many learner members in cluster")
	case len(s.liveVoters(r)) < len(r.voters()):
		return errUnhealthy
	}
	r.members = append(r.members, machine.EtcdMember{ID: s.newID(), PeerURL: peerURL, Learner: true})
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

// moveMember takes any URL, as etcd does. Package apply first tries it from the peers' hosts.
func (s *site) moveMember(r *raft, id uint64, peerURL string) error {
	m := r.member(id)
	if m == nil {
		return errors.New("etcdserver: member not found")
	} else if !s.at(peerURL).answersAt(peerURL, "listen-peer-urls") {
		return errors.New("its peers cannot reach it there")
	}
	m.PeerURL = peerURL
	return nil
}

// clearAlarm has no lasting effect while the cause is there.
func (s *site) clearAlarm(r *raft, alarm machine.EtcdAlarm) {
	if m := r.member(alarm.MemberID); m == nil || alarm.Kind == "NOSPACE" && !s.at(m.PeerURL).isOutOfSpace() {
		isIt := func(a machine.EtcdAlarm) bool { return a == alarm }
		s.api.alarms = slices.DeleteFunc(slices.Clone(s.api.alarms), isIt)
	}
}

const usualQuota = 2 << 30

func (h *server) isOutOfSpace() bool {
	c := h.process(machine.Etcd)
	return c != nil && c.flag("quota-backend-bytes") == "" && h.databaseSize >= usualQuota
}

func (s *site) moveLeader(r *raft, via *server, id uint64) error {
	if m := r.member(id); s.etcdStatus(via).MemberID != r.leader || m == nil || m.Learner || !s.isLive(r, *m) {
		return errors.New("etcdserver: not leader, or bad leader transferee")
	}
	r.leader = id
	return nil
}
