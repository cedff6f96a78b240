package backup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"rke/docker"
	"rke/internal/client/snapshot"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/parallel"
	"rke/internal/tools/ui"
	"rke/services"
)

// agentGrace is how long an agent that has just started, and reports no error, has for catching up.
const agentGrace = 10 * time.Minute

// hostBackups is how one etcd host's snapshots are going. Its times are by our clock, and zero for never.
type hostBackups struct {
	name     string
	unknown  error     // why the rest may be incomplete
	saved    time.Time // the newest restorable snapshot of this lineage
	since    time.Time // when the host first had an agent
	started  time.Time // when the agent last started, if it runs
	uploads  bool      // the agent has a bucket
	uploaded time.Time
	// saveTrouble and uploadTrouble say what went wrong last.
	saveTrouble, uploadTrouble string
}

// Judge adds to health, and returns the time of the newest snapshot, or the zero time.
func (s *Store) Judge(ctx context.Context, health *plan.Health) (newest time.Time) {
	w, now := s.World, time.Now()
	read := func(h *plan.Host) hostBackups { return s.readBackups(ctx, h) }
	hosts := parallel.Each(s.Fleet.Concurrency, w.StayingEtcdHosts(), read)
	for _, h := range hosts {
		if h.unknown != nil {
			health.Warn("snapshots: cannot be checked on %s: %v", h.name, h.unknown)
		}
		for _, trouble := range []string{h.saveTrouble, h.uploadTrouble} {
			if trouble != "" {
				health.Warn("snapshots: %s: %s", h.name, trouble)
			}
		}
		newest = later(newest, h.saved)
	}
	// An edit of cluster.yml that no `up` has applied is for a plan to show.
	every, _, on := cmp.Or(w.Record.Config, w.Config).Schedule()
	if !on {
		return newest
	}
	report := health.Fail
	if w.Record.FromRKE1 {
		report = health.Warn // they are not yet ours to take
	}
	for _, problem := range overdueBackups(hosts, every, now) {
		report("snapshots: %s", problem)
	}
	return newest
}

// overdueBackups says what no host has done for two intervals. One host that succeeds is enough.
func overdueBackups(hosts []hostBackups, every time.Duration, now time.Time) (problems []string) {
	var saved, uploaded, since time.Time
	var known, uploads, savePending, uploadPending bool
	for _, h := range hosts {
		saved, uploaded, since = later(saved, h.saved), later(uploaded, h.uploaded), earlier(since, h.since)
		known, uploads = known || h.unknown == nil, uploads || h.uploads
		starting := now.Sub(h.started) < agentGrace && h.saveTrouble == ""
		savePending, uploadPending = savePending || starting, uploadPending || starting && h.uploadTrouble == ""
	}
	if !known {
		return nil
	}
	overdue := func(done string, last time.Time) {
		const remedy = "`docker logs " + machine.Snapshots + "` on an etcd host shows why"
		switch from := cmp.Or(last, since); {
		case from.IsZero():
			problems = append(problems, "none was "+done+", and no etcd host takes any; run `rke up`")
		case now.Sub(from) > 2*every:
			problems = append(problems, fmt.Sprintf("one is due every %s, and no restorable one was %s for %s; %s",
				ui.Span(every), done, ui.Span(now.Sub(from)), remedy))
		}
	}
	if !savePending {
		overdue("saved", saved)
	}
	if uploads && !uploadPending {
		overdue("uploaded to S3", uploaded)
	}
	return problems
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// earlier passes over a zero time.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (s *Store) readBackups(ctx context.Context, h *plan.Host) hostBackups {
	var (
		status    snapshot.AgentStatus
		statusErr error
		reading   sync.WaitGroup
	)
	ours := h.Has(machine.Snapshots) && !h.FromRKE1(machine.Snapshots)
	if ours {
		reading.Go(func() { status, statusErr = s.readAgentStatus(ctx, h) })
	}
	files, listErr := s.listNewestFirst(ctx, h)
	saved, labelErr := s.newestLabelled(ctx, h, files)
	reading.Wait()

	var schedule machine.Schedule
	_ = json.Unmarshal(h.Disk.Files[machine.ScheduleFile].Content, &schedule) // without it no agent of ours runs
	// RKE1's agent labels nothing, nor does an earlier release's. While one is there, its names have to do.
	if i := slices.IndexFunc(files, func(file docker.Entry) bool {
		name, _ := snapshot.NameOf(file.Name)
		return h.FromRKE1(machine.Snapshots) && snapshot.IsScheduledByRKE1(name) ||
			ours && statusErr == nil && status.Lineage == "" && snapshot.IsScheduled(name, schedule.Lineage)
	}); i >= 0 {
		saved = later(saved, files[i].ModTime)
	}
	if status.Lineage != "" && status.Lineage != schedule.Lineage {
		status = snapshot.AgentStatus{} // another cluster left it
	}
	agent := h.Instances[machine.Snapshots]
	b := hostBackups{
		name: h.Name(), unknown: errors.Join(statusErr, listErr, labelErr),
		saved: byOurClock(h, saved), since: byOurClock(h, cmp.Or(status.Since, agent.StartedAt)),
		uploads: ours && schedule.S3 != nil, uploaded: byOurClock(h, status.LastUpload),
		saveTrouble: status.LastError, uploadTrouble: status.UploadError,
	}
	if agent.Running {
		b.started = byOurClock(h, agent.StartedAt)
	}
	late := !status.Next.IsZero() && time.Since(byOurClock(h, status.Next)) > 2*s.World.Config.SnapshotTimeout()
	if late && b.saveTrouble == "" {
		b.saveTrouble = "a snapshot has been due since " + status.Next.UTC().Format(time.RFC3339)
	}
	return b
}

func byOurClock(h *plan.Host, t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(-h.Engine.ClockOffset)
}

// listNewestFirst leaves out files dated in the future, which would pass for fresh until then.
func (s *Store) listNewestFirst(ctx context.Context, h *plan.Host) ([]docker.Entry, error) {
	files, err := s.Fleet.Get(h.Node.Address).Docker.List(ctx, machine.SnapshotDir)
	files = slices.DeleteFunc(files, func(file docker.Entry) bool {
		return time.Until(byOurClock(h, file.ModTime)) > time.Minute
	})
	slices.SortFunc(files, func(a, b docker.Entry) int { return b.ModTime.Compare(a.ModTime) })
	return files, err
}

func (s *Store) newestLabelled(ctx context.Context, h *plan.Host, files []docker.Entry) (time.Time, error) {
	const mostFiles = 1000 // they are a command's arguments
	if len(files) == 0 {
		return time.Time{}, nil
	}
	var names []string
	for _, file := range files[:min(len(files), mostFiles)] {
		names = append(names, file.Name)
	}
	reader := services.FirstLabelled(s.World.Input(h), snapshot.Label(s.World.Record.Lineage), names)
	answer, err := s.Fleet.Get(h.Node.Address).Docker.Run(ctx, reader)
	if i := slices.Index(names, strings.Trim(answer, "/")); err == nil && i >= 0 {
		return files[i].ModTime, nil
	}
	return time.Time{}, err
}

// readAgentStatus gives an empty status for an agent that has only just started.
func (s *Store) readAgentStatus(ctx context.Context, h *plan.Host) (snapshot.AgentStatus, error) {
	var content bytes.Buffer
	file := path.Join(machine.SnapshotDir, snapshot.AgentStatusFile)
	err := s.Fleet.Get(h.Node.Address).Docker.Download(ctx, file, &content)
	if errors.Is(err, fs.ErrNotExist) {
		return snapshot.AgentStatus{}, nil
	} else if err != nil {
		return snapshot.AgentStatus{}, err
	}
	return snapshot.ReadAgentStatus(content.Bytes())
}
