package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

const defaultQuota = 2 << 30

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

// EtcdReport describes what Observe saw.
func (s *Session) EtcdReport() EtcdReport {
	w, view := s.world, s.world.Etcd()
	report := EtcdReport{ClusterID: w.Record.Etcd.ClusterID.String(), Quorum: view.Quorum(), Members: []MemberReport{}}
	members := slices.Clone(view.Members)
	for _, h := range w.Hosts {
		if h.Node.IsEtcd() && !h.Departed && !slices.ContainsFunc(members, func(m plan.Member) bool { return m.Host == h }) {
			members = append(members, plan.Member{EtcdMember: machine.EtcdMember{ID: h.Etcd.MemberID}, Host: h})
		}
	}
	for _, m := range members {
		report.Members = append(report.Members, s.memberReport(m, view))
	}
	report.Healthy = report.Quorum && len(view.Alarms) == 0 && !slices.ContainsFunc(report.Members, func(m MemberReport) bool { return !m.Healthy })
	return report
}

func (s *Session) memberReport(m plan.Member, view plan.Etcd) MemberReport {
	r := MemberReport{Host: m.PeerURL, Leader: m.Leads, Learner: m.Learner, Healthy: m.Healthy, Alarms: []string{}, Problem: "it is not in cluster.yml"}
	if m.ID != 0 {
		r.ID = strconv.FormatUint(m.ID, 16)
	}
	alarms := view.Alarms
	if h := m.Host; h != nil {
		r.Host, r.Version, r.Revision, r.Problem = h.Name(), h.Etcd.Version, h.Etcd.Revision, ""
		r.Size, r.SizeInUse, r.Quota = h.Etcd.Size, h.Etcd.SizeInUse, quotaOf(h)
		if !m.Healthy {
			r.Problem = s.world.EtcdState(h)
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

func quotaOf(h *plan.Host) int64 {
	text := h.Flag(machine.Etcd, "quota-backend-bytes")
	for _, entry := range h.Instances[machine.Etcd].Env {
		if value, ok := strings.CutPrefix(entry, "ETCD_QUOTA_BACKEND_BYTES="); ok {
			text = cmp.Or(text, value)
		}
	}
	if quota, err := strconv.ParseInt(text, 10, 64); err == nil && quota != 0 {
		return quota
	}
	return defaultQuota
}

// Defragment gives each member's free space back, one at a time and the leader last, and then clears
// a space alarm. Observe comes first.
func (s *Session) Defragment(ctx context.Context) error {
	if err := s.world.Ownership(); err != nil {
		return err
	}
	if err := s.Lock(ctx, true); err != nil {
		return err
	}
	ctx, cancel := s.whileLocked(ctx)
	defer cancel()
	view := s.world.Etcd()
	order, err := view.DefragmentOrder()
	if err != nil {
		return err
	}
	full := slices.DeleteFunc(slices.Clone(view.Alarms), func(a machine.EtcdAlarm) bool { return a.Kind != "NOSPACE" })
	leader, err := s.etcdOn(order[len(order)-1])
	if err != nil {
		return err
	}
	// The API servers compact the history, but not while etcd takes no writes.
	if len(full) > 0 {
		s.Log.Info("[etcd] Compacting the history, since etcd is out of space")
		if err := s.compact(ctx, order, order[len(order)-1].Etcd.Revision); err != nil {
			return err
		}
	}
	var tooLarge error
	for _, h := range order {
		size, err := s.defragmentMember(ctx, h)
		if err != nil {
			return fmt.Errorf("on %s: %w", h.Label(), err)
		}
		if quota := quotaOf(h); quota > 0 && size >= quota {
			tooLarge = fmt.Errorf("the data on %s still fills its quota of %d MiB. Raise quota-backend-bytes in services.etcd.extra_args, "+
				"run `rke up`, and then this again", h.Label(), quota>>20)
		}
	}
	if tooLarge != nil {
		return tooLarge
	}
	for _, alarm := range full {
		if err := leader.Disarm(ctx, alarm); err != nil {
			return err
		}
		s.Log.Infof("[etcd] Cleared the space alarm of member %x", alarm.MemberID)
	}
	return nil
}

// compact asks each member, since each frees its pages at its own pace and a call waits only for its own.
func (s *Session) compact(ctx context.Context, members []*plan.Host, revision int64) error {
	for _, h := range members {
		client, err := s.etcdOn(h)
		if err == nil {
			err = client.Compact(ctx, revision)
		}
		if err != nil {
			return fmt.Errorf("on %s: %w", h.Label(), err)
		}
	}
	return nil
}

func (s *Session) defragmentMember(ctx context.Context, h *plan.Host) (size int64, err error) {
	task := s.Progress.Begin("etcd", h.Name(), "Defragment "+h.Name())
	defer func() { task.End(err) }()
	client, err := s.etcdOn(h)
	if err != nil {
		return 0, err
	}
	if err := client.Defragment(ctx); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.deadline(startTimeout))
	defer cancel()
	err = retry.Until(ctx, pollHost, func() error {
		status := client.Status(ctx)
		size = status.Size
		return etcdProblem(status)
	})
	if err != nil {
		return 0, errors.Join(errors.New("it did not become healthy again, so no other member was touched"), err)
	}
	s.Log.Infof("[etcd] The database on %s went from %.1f to %.1f MiB", h.Label(), float64(h.Etcd.Size)/(1<<20), float64(size)/(1<<20))
	return size, nil
}
