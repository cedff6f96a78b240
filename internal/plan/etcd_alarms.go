package plan

import (
	"fmt"
	"slices"
	"strconv"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

const (
	defaultQuota = 2 << 30
	// NoSpace is the alarm of a member whose database fills its quota.
	NoSpace = "NOSPACE"
)

func (e Etcd) isFull() bool {
	return slices.ContainsFunc(e.Alarms, func(a machine.EtcdAlarm) bool { return a.Kind == NoSpace })
}

func (e Etcd) hasAlarm(m Member) bool {
	return slices.ContainsFunc(e.Alarms, func(a machine.EtcdAlarm) bool { return a.MemberID == m.ID })
}

func (e Etcd) describeAlarm(alarm machine.EtcdAlarm) string {
	if m, listed := e.member(alarm.MemberID); listed {
		return fmt.Sprintf("etcd has raised a %s alarm on %s", alarm.Kind, m.Label())
	}
	return fmt.Sprintf("etcd has raised a %s alarm", alarm.Kind)
}

func (e Etcd) alarmRefusal(alarm machine.EtcdAlarm) error {
	remedy := "Free space with `rke etcd defrag`; if the data itself is too large, first raise quota-backend-bytes"
	if alarm.Kind != NoSpace {
		remedy = "Restore a snapshot with `rke etcd snapshot-restore`"
		if alarm.MemberID != 0 {
			remedy += ", or rebuild that member with `rke up --rebuild-etcd HOST`"
		}
	}
	return fmt.Errorf("%s and takes no writes. %s", e.describeAlarm(alarm), remedy)
}

// clearStaleAlarm ends an alarm whose cause is gone. etcd keeps alarms in its database, through a member's
// removal and through a restore.
func (p *planner) clearStaleAlarm() verdict {
	for _, alarm := range p.etcd.Alarms {
		_, listed := p.etcd.member(alarm.MemberID)
		switch {
		case alarm.Kind == NoSpace:
			if p.etcd.count(isNearlyFull) == 0 {
				return p.clearAlarm(alarm, "every member has space")
			}
		// With no member's ID, etcd could not tell whose data is wrong.
		case !listed && (alarm.MemberID != 0 || p.Record.Etcd.Restore != nil):
			return p.clearAlarm(alarm, "the member that had it is gone")
		}
	}
	return pass
}

func (p *planner) clearAlarm(alarm machine.EtcdAlarm, reason string) verdict {
	m, _ := p.etcd.member(alarm.MemberID)
	p.add(PhaseEtcd, Action{Kind: ClearAlarm, Host: m.address(), Name: alarm.Kind, Member: alarm.MemberID}, reason)
	return acting
}

// stopAtAlarm lets only the cures go ahead: a new quota, and the member's leaving.
func (p *planner) stopAtAlarm() verdict {
	for _, alarm := range p.etcd.Alarms {
		if alarm.Kind == NoSpace && p.restartMember(getsNewQuota) == acting {
			return acting
		}
		if m, _ := p.etcd.member(alarm.MemberID); m.Leaving != "" {
			// It goes ahead of its successor and its pods, which could not be seen to without writes.
			if m.Healthy && p.etcd.canLose(m) && p.dropMember(m) == acting {
				return acting
			}
			continue
		}
		if p.etcd.count(func(m Member) bool { return !m.Healthy }) > 0 && p.awaitVoters() == acting {
			return acting
		}
		p.Refusal = p.etcd.alarmRefusal(alarm)
		return holding
	}
	return pass
}

func getsNewQuota(m Member) bool {
	return quotaOf(m.Host.Want.Components[machine.Etcd].Container) != m.Host.EtcdQuota()
}

// shrunkQuota refuses a quota that the data would fill: one member's alarm stops the writes of all.
func (p *planner) shrunkQuota() error {
	if p.Record.Etcd.Stage != record.Formed || p.Record.Etcd.Restore != nil {
		return nil
	}
	for _, h := range p.wantedEtcd() {
		from, to := h.EtcdQuota(), quotaOf(h.Want.Components[machine.Etcd].Container)
		if h.Usable() && h.Wants(machine.Etcd) && (to < from || from < 0) && nearlyFills(h.Etcd.Size, to) {
			return fmt.Errorf("etcd's quota-backend-bytes cannot go down from %d to %d: the database on %s has "+
				"%d bytes, and etcd takes no writes once it is full. Keep the quota in services.etcd.extra_args, "+
				"or first make the database smaller with `rke etcd defrag`", from, to, h.Label(), h.Etcd.Size)
		}
	}
	return nil
}

func isNearlyFull(m Member) bool {
	return m.Healthy && m.Host != nil && nearlyFills(m.Host.Etcd.Size, m.Host.EtcdQuota())
}

// nearlyFills leaves a margin, since the alarm comes with the write that would not fit.
func nearlyFills(size, quota int64) bool { return quota > 0 && size >= quota/4*3 }

// EtcdQuota is the size at which the host's member raises a space alarm. A negative one is no limit.
func (h *Host) EtcdQuota() int64 { return quotaOf(h.Instances[machine.Etcd].Container) }

func quotaOf(member machine.Container) int64 {
	text := services.EtcdSettingOf(member, "quota-backend-bytes")
	if quota, err := strconv.ParseInt(text, 10, 64); err == nil && quota != 0 {
		return quota
	}
	return defaultQuota
}
