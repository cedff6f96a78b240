package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
	"rke/templates"
)

// Health says what works. A cluster that differs from cluster.yml can be healthy: that is for a plan to show.
type Health struct {
	Healthy           bool                `json:"healthy"`
	KubernetesVersion string              `json:"kubernetesVersion"`
	UpgradingFrom     string              `json:"upgradingFrom,omitempty"` // set while some component has yet to follow
	RKE1              bool                `json:"rke1"`                    // not yet taken over
	Hosts             []HostHealth        `json:"hosts"`
	Etcd              EtcdHealth          `json:"etcd"`
	VirtualIP         *AddressHealth      `json:"virtualIp,omitempty"`
	Addons            []PartHealth        `json:"addons"`
	Certificates      []CertificateHealth `json:"certificates"`
	Problems          []string            `json:"problems"`
	Warnings          []string            `json:"warnings"`
}

// HostHealth is a host of cluster.yml, and its Node.
type HostHealth struct {
	Name       string       `json:"name"`
	Address    string       `json:"address"`
	Roles      []string     `json:"roles"`
	Healthy    bool         `json:"healthy"`
	Reachable  bool         `json:"reachable"`
	Components []PartHealth `json:"components"`
	Node       string       `json:"node"` // Ready, NotReady, Absent or Unknown
	Cordoned   bool         `json:"cordoned"`
	Version    string       `json:"version"` // the kubelet's
}

// PartHealth is a component or an add-on.
type PartHealth struct {
	Name    string `json:"name"`
	Healthy bool   `json:"healthy"`
	Problem string `json:"problem,omitempty"`
}

// EtcdHealth has no members without a quorum, or if etcd is external.
type EtcdHealth struct {
	External bool           `json:"external"`
	Quorum   bool           `json:"quorum"`
	Members  []MemberHealth `json:"members"`
}

// MemberHealth is a member of etcd.
type MemberHealth struct {
	ID      record.ID `json:"id"`
	Host    string    `json:"host"` // a node name, or else the peer URL
	Healthy bool      `json:"healthy"`
	Leader  bool      `json:"leader"`
	Learner bool      `json:"learner"`
	Version string    `json:"version"`
	Size    int64     `json:"sizeBytes"`
}

// CertificateHealth is a certificate of the state file, or the first to expire on a host.
type CertificateHealth struct {
	Name    string    `json:"name"`
	Host    string    `json:"host,omitempty"`
	Expires time.Time `json:"expires"`
}

// Fail notes something that makes the cluster unhealthy.
func (r *Health) Fail(format string, args ...any) {
	r.Healthy, r.Problems = false, append(r.Problems, fmt.Sprintf(format, args...))
}

// Warn notes something that does not.
func (r *Health) Warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// Health judges what was seen. If the API is not known, the caller says why.
func (w *World) Health() Health {
	r := Health{
		Healthy: true, KubernetesVersion: w.Record.Pinned.KubernetesVersion, RKE1: w.Record.FromRKE1,
		Hosts: []HostHealth{}, Etcd: EtcdHealth{External: w.Config.ExternalEtcd(), Members: []MemberHealth{}},
		Addons: []PartHealth{}, Certificates: []CertificateHealth{}, Problems: []string{}, Warnings: []string{},
	}
	for _, h := range w.Wanted(AnyNode) {
		w.judgeHost(&r, h)
	}
	if !r.Etcd.External {
		w.judgeEtcd(&r)
	}
	for _, h := range w.impostors() {
		r.Fail("%s was replaced and runs again, as a second node %s; `rke up` erases it", h.Node.Address, h.Name())
	}
	w.judgeUpgrade(&r)
	w.judgeAddons(&r)
	w.judgeCertificates(&r)
	if w.Record.Etcd.Restore != nil {
		r.Fail("the restore of snapshot %s is unfinished; `rke up` finishes it", w.Record.Etcd.Restore.Name)
	}
	w.judgeTrust(&r)
	w.judgeAddress(&r)
	if round := w.Record.Maintenance; round != nil {
		r.Warn("a round of `rke maintain` has %d host(s) left; the same command finishes it", len(round.Left))
	}
	for _, name := range slices.Sorted(maps.Keys(w.API.Nodes)) {
		if !w.shared.wantedNames[name] {
			r.Warn("Node %s is in the cluster, but not in cluster.yml", name)
		}
	}
	return r
}

func (w *World) judgeHost(r *Health, h *Host) {
	before := len(r.Problems)
	n, registered := w.API.Nodes[h.runningName()]
	seen := HostHealth{
		Name: h.Name(), Address: h.Node.Address, Roles: h.Node.Role, Reachable: h.Seen(),
		Components: []PartHealth{}, Node: "Unknown", Cordoned: n.Cordoned, Version: n.KubeletVersion,
	}
	switch {
	case !h.Seen():
		r.Fail("%s cannot be read: %s", h.Label(), h.Unreachable)
	case h.Foreign != "":
		r.Fail("%s holds %s", h.Label(), h.Foreign)
	case h.Blank():
		r.Fail("%s holds nothing of the cluster; `rke up` sets it up", h.Label())
	default:
		seen.Components = w.componentHealth(h)
	}
	for _, c := range seen.Components {
		if !c.Healthy {
			r.Fail("%s on %s: %s", c.Name, h.Name(), c.Problem)
		}
	}
	explained := len(r.Problems) > before
	switch {
	case n.Ready:
		seen.Node = "Ready"
	case registered:
		seen.Node = "NotReady"
		if !explained {
			r.Fail("Node %s is not Ready: %s", h.Name(), n.NotReadyReason)
		}
	case w.API.Known:
		seen.Node = "Absent"
		if !explained {
			r.Fail("%s has not registered a Node", h.Label())
		}
	}
	for _, fault := range w.nodeFaults(h) {
		r.Fail("%s: %s", h.Label(), fault)
	}
	if n.CordonedByUs {
		r.Warn("Node %s is cordoned by a run that has not finished; `rke up` finishes it", h.Name())
	} else if n.Trial != nil {
		r.Fail("Node %s was changed, and its workloads have not been seen to come back; `rke up` checks them", n.Name)
	}
	seen.Healthy = len(r.Problems) == before
	r.Hosts = append(r.Hosts, seen)
}

// componentHealth covers what the host runs and what its roles cannot do without.
func (w *World) componentHealth(h *Host) []PartHealth {
	underRKE1 := w.Record.FromRKE1 || h.RunsDockerPods()
	parts := []PartHealth{}
	for _, name := range machine.Components() {
		notYetAsked := name == machine.VirtualIP && cmp.Or(w.Record.Config, w.Config).APIVirtualIP == ""
		optional := name == machine.Snapshots || name == machine.Containerd && underRKE1 || notYetAsked
		if !h.Has(name) && (optional || !h.Wants(name)) {
			continue
		}
		part := PartHealth{Name: name, Healthy: h.Healthy(name)}
		if !part.Healthy {
			part.Problem = h.Problem(name)
		}
		parts = append(parts, part)
	}
	return parts
}

// EtcdSeat is a member of etcd, or a host of cluster.yml that should be one.
type EtcdSeat struct {
	Member
	// Listed is false for a host that etcd does not list, and so for all while there is no quorum.
	Listed bool
	// Where is a node name, or else the peer URL.
	Where string
	// Status is what its host said, if it has one.
	Status machine.EtcdStatus
}

// EtcdSeats is what every report on etcd rests on. The members come first.
func (w *World) EtcdSeats() (seats []EtcdSeat) {
	etcd := w.Etcd()
	for _, m := range etcd.Members {
		seat := EtcdSeat{Member: m, Listed: true, Where: m.PeerURL}
		if m.Host != nil {
			seat.Where, seat.Status = m.Host.Name(), m.Host.Etcd
		}
		seats = append(seats, seat)
	}
	for _, h := range w.Wanted(config.Node.IsEtcd) {
		if _, listed := etcd.on(h); !listed {
			m := Member{EtcdMember: machine.EtcdMember{ID: h.Etcd.MemberID}, Host: h}
			seats = append(seats, EtcdSeat{Member: m, Where: h.Name(), Status: h.Etcd})
		}
	}
	return seats
}

func (w *World) judgeEtcd(r *Health) {
	etcd := w.Etcd()
	if r.Etcd.Quorum = etcd.Quorum(); !r.Etcd.Quorum {
		r.Fail("no etcd member that can be reached has a quorum")
		return
	}
	for _, s := range w.EtcdSeats() {
		if !s.Listed {
			if s.Host.Healthy(machine.Etcd) {
				r.Fail("etcd on %s is not a member of this cluster", s.Host.Label())
			}
			continue
		}
		r.Etcd.Members = append(r.Etcd.Members, MemberHealth{
			ID: record.ID(s.ID), Host: s.Where, Healthy: s.Healthy, Leader: s.Leads, Learner: s.Learner,
			Version: s.Status.Version, Size: s.Status.Size,
		})
		if s.Learner {
			r.Fail("etcd on %s has not finished joining; `rke up` finishes it", s.Label())
		} else if !s.Healthy {
			r.Fail("etcd on %s is a member that does not serve", s.Label())
		}
	}
	for _, alarm := range etcd.Alarms {
		r.Fail("%s", etcd.describeAlarm(alarm))
	}
}

func (w *World) judgeAddons(r *Health) {
	for _, name := range templates.Names() {
		state, known := w.API.Addons[name]
		// RKE1's own workloads are judged by their pods, which the caller reads.
		if !known || !w.runsPods(name) || state.Kept || w.Record.FromRKE1 {
			continue
		}
		if err := state.Open.Err(); err != nil {
			state.NotReady = strings.TrimPrefix(state.NotReady+"; "+err.Error(), "; ")
		}
		r.AddAddon(name, state.NotReady)
	}
	for _, release := range w.API.Releases {
		if !release.Dropped {
			r.AddAddon("chart "+release.ID, cmp.Or(release.Stuck, release.NotReady))
		}
	}
}

// AddAddon lists an add-on, which is healthy if there is no problem.
func (r *Health) AddAddon(name, problem string) {
	r.Addons = append(r.Addons, PartHealth{Name: name, Healthy: problem == "", Problem: problem})
	if problem != "" {
		r.Fail("add-on %s: %s", name, problem)
	}
}

func (w *World) judgeCertificates(r *Health) {
	const soon = 30 * 24 * time.Hour
	recorded := ScanCertificates(w.Record.Keys.Pairs())
	for _, name := range slices.Sorted(maps.Keys(recorded)) {
		if expires, ok := recorded[name].expiry(); ok && (strings.HasSuffix(name, "-ca") || name == pki.AdminName) {
			r.Certificates = append(r.Certificates, CertificateHealth{Name: name, Expires: expires})
		}
	}
	for _, h := range w.Wanted(AnyNode) {
		if first, ok := h.firstToExpire(); ok && h.Usable() {
			r.Certificates = append(r.Certificates, first)
		}
	}
	slices.SortStableFunc(r.Certificates, func(a, b CertificateHealth) int { return a.Expires.Compare(b.Expires) })
	for _, c := range r.Certificates {
		where, day := cmp.Or(c.Host, "the state file"), c.Expires.Format(time.DateOnly)
		if left := c.Expires.Sub(w.ClusterTime()); left <= 0 {
			r.Fail("certificate %s of %s expired on %s; see `rke cert rotate`", c.Name, where, day)
		} else if left < soon && c.Host != "" {
			r.Warn("certificate %s of %s expires on %s; `rke up` renews it", c.Name, where, day)
		}
	}
}

func (h *Host) firstToExpire() (first CertificateHealth, found bool) {
	held := ScanCertificates(h.KeyPairs())
	for _, component := range machine.Components() {
		for _, leaf := range h.Want.Components[component].Leaves {
			expires, ok := held[leaf.Name].expiry()
			if ok && (!found || expires.Before(first.Expires)) {
				first, found = CertificateHealth{leaf.Name, h.Name(), expires}, true
			}
		}
	}
	return first, found
}

// Certificate is the reading of a PEM text: a leaf and its issuers, or a list of trusted CAs.
type Certificate struct {
	pki.Pair
	Chain []pki.Summary
	// Damage says why there is no chain.
	Damage error
}

// ScanCertificates is what every report on certificates rests on.
func ScanCertificates(pairs map[string]pki.Pair) map[string]Certificate {
	scanned := map[string]Certificate{}
	for name, pair := range pairs {
		chain, err := pki.Describe(pair.Cert)
		scanned[name] = Certificate{pair, chain, err}
	}
	return scanned
}

func (c Certificate) expiry() (time.Time, bool) {
	if len(c.Chain) == 0 {
		return time.Time{}, false
	}
	return c.Chain[0].NotAfter, true
}
