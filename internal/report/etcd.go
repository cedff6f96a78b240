package report

import (
	"strconv"

	"rke/internal/plan"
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
	r := EtcdReport{ClusterID: w.Record.Etcd.ClusterID.String(), Quorum: view.Quorum(), Members: []MemberReport{}}
	r.Healthy = r.Quorum && len(view.Alarms) == 0
	for _, seat := range w.EtcdSeats() {
		r.Members = append(r.Members, memberReport(w, seat, view))
		r.Healthy = r.Healthy && seat.Healthy
	}
	return r
}

func memberReport(w *plan.World, s plan.EtcdSeat, view plan.Etcd) MemberReport {
	r := MemberReport{
		Host: s.Where, Leader: s.Leads, Learner: s.Learner, Healthy: s.Healthy, Alarms: []string{},
		Version: s.Status.Version, Revision: s.Status.Revision, Size: s.Status.Size, SizeInUse: s.Status.SizeInUse,
	}
	if s.ID != 0 {
		r.ID = strconv.FormatUint(s.ID, 16)
	}
	if s.Host == nil {
		r.Problem = "it is not in cluster.yml"
	} else if r.Quota = s.Host.EtcdQuota(); !s.Healthy {
		r.Problem = w.EtcdState(s.Host)
	}
	alarms := view.Alarms
	if !view.Quorum() {
		alarms = s.Status.Alarms
	}
	for _, alarm := range alarms {
		if alarm.MemberID == s.ID || alarm.MemberID == 0 {
			r.Alarms = append(r.Alarms, alarm.Kind)
		}
	}
	return r
}
