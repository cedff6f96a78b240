package report

import (
	"slices"
	"strconv"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

// EtcdReport is how etcd is.
type EtcdReport struct {
	ClusterID string         `json:"clusterId"`
	Quorum    bool           `json:"quorum"`
	Healthy   bool           `json:"healthy"`
	Members   []MemberReport `json:"members"`
}

// MemberReport is a member, or a host that should be one.
type MemberReport struct {
	Host      string   `json:"host"`
	ID        string   `json:"id,omitempty"`
	Leader    bool     `json:"leader"`
	Learner   bool     `json:"learner"`
	Healthy   bool     `json:"healthy"`
	Version   string   `json:"version,omitempty"`
	Revision  int64    `json:"revision"`
	Size      int64    `json:"size"`
	SizeInUse int64    `json:"sizeInUse"`
	Quota     int64    `json:"quota"`
	Alarms    []string `json:"alarms"`
	Problem   string   `json:"problem,omitempty"`
}

// Etcd describes the members as they were seen.
func Etcd(w *plan.World) EtcdReport {
	view := w.Etcd()
	report := EtcdReport{ClusterID: w.Record.Etcd.ClusterID.String(), Quorum: view.Quorum(), Members: []MemberReport{}}
	members := slices.Clone(view.Members)
	for _, h := range w.Hosts {
		if h.Node.IsEtcd() && !h.Departed && !slices.ContainsFunc(members, func(m plan.Member) bool { return m.Host == h }) {
			members = append(members, plan.Member{EtcdMember: machine.EtcdMember{ID: h.Etcd.MemberID}, Host: h})
		}
	}
	for _, m := range members {
		report.Members = append(report.Members, memberReport(w, m, view))
	}
	report.Healthy = report.Quorum && len(view.Alarms) == 0 && !slices.ContainsFunc(report.Members, func(m MemberReport) bool { return !m.Healthy })
	return report
}

func memberReport(w *plan.World, m plan.Member, view plan.Etcd) MemberReport {
	r := MemberReport{Host: m.PeerURL, Leader: m.Leads, Learner: m.Learner, Healthy: m.Healthy, Alarms: []string{}, Problem: "it is not in cluster.yml"}
	if m.ID != 0 {
		r.ID = strconv.FormatUint(m.ID, 16)
	}
	alarms := view.Alarms
	if h := m.Host; h != nil {
		r.Host, r.Version, r.Revision, r.Problem = h.Name(), h.Etcd.Version, h.Etcd.Revision, ""
		r.Size, r.SizeInUse, r.Quota = h.Etcd.Size, h.Etcd.SizeInUse, h.EtcdQuota()
		if !m.Healthy {
			r.Problem = w.EtcdState(h)
		}
		if !view.Quorum() {
			alarms = h.Etcd.Alarms
		}
	}
	for _, alarm := range alarms {
		if alarm.MemberID == m.ID || alarm.MemberID == 0 {
			r.Alarms = append(r.Alarms, alarm.Kind)
		}
	}
	return r
}
