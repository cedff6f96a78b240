package plan

import (
	"slices"
	"strconv"
	"strings"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// Etcd is the member list, joined with the hosts.
type Etcd struct {
	// Members is empty without a quorum, since only a linearizable list can be trusted.
	Members []Member
	Alarms  []machine.EtcdAlarm
}

// Member is an etcd member and what is known of its host.
type Member struct {
	machine.EtcdMember
	Host    *Host // nil if no known host has its data or its peer URL
	Healthy bool
	Leads   bool
	// Leaving says why the member has to go.
	Leaving string
	former  []string
}

// Label names the member in messages.
func (m Member) Label() string {
	if m.Host != nil {
		return m.Host.Label()
	}
	return "member " + strconv.FormatUint(m.ID, 16) + " at " + m.PeerURL
}

func (m Member) address() string {
	if m.Host == nil {
		return ""
	}
	return m.Host.Node.Address
}

// Etcd returns the cluster as its most advanced healthy voter sees it.
func (w *World) Etcd() Etcd {
	var source machine.EtcdStatus
	statuses := map[uint64]machine.EtcdStatus{}
	for _, h := range w.Hosts {
		s := h.Etcd
		if !s.Healthy || s.Learner || record.ID(s.ClusterID) != w.Record.Etcd.ClusterID {
			continue
		}
		statuses[s.MemberID] = s
		if len(s.Members) > 0 && (len(source.Members) == 0 || s.Index > source.Index) {
			source = s
		}
	}
	e := Etcd{Alarms: source.Alarms}
	for _, m := range source.Members {
		_, healthy := statuses[m.ID]
		member := Member{EtcdMember: m, Host: w.hostOfMember(m), Healthy: healthy, Leads: m.ID == source.Leader}
		// The member's old address, or a clone, may answer for it too.
		if h := member.Host; h != nil && h.Seen() {
			member.Healthy = healthy && h.Etcd.Healthy && h.Etcd.MemberID == m.ID
		}
		member.Leaving, member.former = w.leaving(member), w.Record.Etcd.Former[member.address()]
		e.Members = append(e.Members, member)
	}
	slices.SortFunc(e.Members, func(a, b Member) int { return strings.Compare(a.Label(), b.Label()) })
	return e
}

// hostOfMember follows a member's data to a new address. It goes by the peer URL while the host there has that
// data or may have, since then the other is a clone.
func (w *World) hostOfMember(m machine.EtcdMember) *Host {
	holdsIt := func(h *Host) bool {
		wal, _, _ := h.WAL()
		return wal.MemberID == m.ID && w.holdsOurData(h)
	}
	listed := w.hostOfPeer(m.PeerURL)
	if listed != nil && (holdsIt(listed) && !w.isAlias(listed) || !listed.Departed && !listed.Seen()) {
		return listed
	}
	holders := only(w.Hosts, func(h *Host) bool { return !h.Departed && holdsIt(h) })
	hadAddress := func(h *Host) bool {
		return slices.Contains(w.pastAddresses(h), peerAddress(Member{EtcdMember: m}))
	}
	switch i := slices.IndexFunc(holders, hadAddress); {
	case i >= 0:
		return holders[i]
	// A wanted host that has lost the data is to be rebuilt, whatever copy lies elsewhere.
	case len(holders) == 1 && (listed == nil || listed.Departed || listed.hasWAL()):
		return holders[0]
	case listed != nil:
		return listed
	}
	if i := slices.IndexFunc(w.Hosts, hadAddress); i >= 0 {
		return w.Hosts[i]
	}
	return nil
}

// hostOfPeer prefers a wanted host, since an address can pass from a departed one to it.
func (w *World) hostOfPeer(url string) *Host {
	var found *Host
	for _, h := range w.Hosts {
		// The first test spares the building of most URLs.
		matches := strings.Contains(url, h.Node.InternalAddress) && services.PeerURL(h.Node) == url
		if matches && (found == nil || found.Departed) {
			found = h
		}
	}
	return found
}

func (w *World) leaving(m Member) string {
	h := m.Host
	switch {
	case h == nil || h.Departed:
		return "it is not in cluster.yml"
	case !h.Node.IsEtcd():
		return "it no longer has the etcd role"
	case m.Learner && m.PeerURL != services.PeerURL(h.Node):
		return "its address changed while it was joining"
	case m.Learner:
		return ""
	case w.rebuildIsDue(h.Node.Address):
		return "--rebuild-etcd names it"
	case h.Usable() && !h.hasWAL():
		return "its data is gone"
	}
	return ""
}

// rebuildIsDue reports whether --rebuild-etcd names a host that this run has not yet joined afresh.
func (w *World) rebuildIsDue(address string) bool {
	return w.Request.RebuildEtcd[address] && !w.Run.Did(AddLearner, address, "") && !w.Run.Did(Promote, address, "")
}

// Quorum reports whether etcd serves.
func (e Etcd) Quorum() bool { return len(e.Members) > 0 }

func quorumOf(voters int) int { return voters/2 + 1 }

func (e Etcd) count(test func(Member) bool) int {
	n := 0
	for _, m := range e.Members {
		if test(m) {
			n++
		}
	}
	return n
}

func (e Etcd) find(test func(Member) bool) (Member, bool) {
	if i := slices.IndexFunc(e.Members, test); i >= 0 {
		return e.Members[i], true
	}
	return Member{}, false
}

// followersFirst finds a member that passes the test, and the leader only if no other does.
func (e Etcd) followersFirst(test func(Member) bool) (Member, bool) {
	if m, ok := e.find(func(m Member) bool { return !m.Leads && test(m) }); ok {
		return m, true
	}
	return e.find(test)
}

func (e Etcd) on(h *Host) (Member, bool) { return e.find(func(m Member) bool { return m.Host == h }) }

func (e Etcd) member(id uint64) (Member, bool) {
	return e.find(func(m Member) bool { return m.ID == id })
}

func (e Etcd) voters() int { return e.count(func(m Member) bool { return !m.Learner }) }

func (e Etcd) healthyBesides(m Member) int {
	return e.count(func(other Member) bool { return other.Healthy && other.ID != m.ID })
}

func (e Etcd) canLose(m Member) bool { return e.healthyBesides(m) >= quorumOf(e.voters()-1) }

func stayingVoter(m Member) bool { return m.Healthy && m.Leaving == "" }

func toBeRebuilt(m Member) bool { return m.Leaving != "" && wantsEtcd(m.Host) }

// nextLeaver puts first those that come back, since the others may have to hand over to them.
func (e Etcd) nextLeaver() (Member, bool) {
	if m, ok := e.followersFirst(toBeRebuilt); ok {
		return m, true
	}
	return e.followersFirst(func(m Member) bool { return m.Leaving != "" })
}

// successorsOf tells the voters that can carry on without a leaver. If none stays, one that has
// its data and leaves later will do while a member is rebuilt.
func (e Etcd) successorsOf(leaver Member) func(Member) bool {
	if e.count(stayingVoter) > 0 || !toBeRebuilt(leaver) {
		return stayingVoter
	}
	return func(m Member) bool { return m.Healthy && !toBeRebuilt(m) && m.Host != nil && m.Host.hasWAL() }
}

func isLearner(m Member) bool { return m.Learner }

// listedBy reports whether a host's API server lists a member that passes the test.
func (e Etcd) listedBy(h *Host, test func(Member) bool) bool {
	listed := strings.Split(h.Flag(machine.APIServer, "etcd-servers"), ",")
	return e.count(func(m Member) bool {
		isListed := func(url string) bool { return slices.Contains(listed, url) }
		return test(m) && m.Host != nil && slices.ContainsFunc(m.clientURLs(), isListed)
	}) > 0
}

// Via returns a healthy voter other than the given member, and one that stays if there is one.
func (e Etcd) Via(except uint64) *Host {
	usable := func(m Member) bool { return m.Healthy && m.Host != nil && m.ID != except }
	if m, ok := e.find(func(m Member) bool { return usable(m) && m.Leaving == "" }); ok {
		return m.Host
	}
	m, _ := e.find(usable)
	return m.Host
}

// Leader returns the leader's host, or nil.
func (e Etcd) Leader() *Host {
	m, _ := e.find(func(m Member) bool { return m.Leads })
	return m.Host
}

// initialCluster names the other members by ID: etcd matches them by URL, and a replacement
// host may have the name of the member that it replaces.
func (e Etcd) initialCluster(joiner *Host) string {
	var entries []string
	for _, m := range e.Members {
		name := "member-" + strconv.FormatUint(m.ID, 16)
		if m.Host == joiner {
			name = services.EtcdMemberName(joiner.Node)
		}
		entries = append(entries, name+"="+m.PeerURL)
	}
	return strings.Join(entries, ",")
}
