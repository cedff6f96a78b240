package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"rke/internal/pure/machine"
)

const (
	firstDelay    = 2 * time.Minute
	firstRetry    = time.Second
	longestRetry  = time.Minute
	clockCheck    = time.Minute // timers stand still while a machine is suspended
	shortestEvery = time.Second // names are exact to the second
)

type agent struct {
	machine.Schedule
	store   store
	log     func(format string, args ...any)
	capture func(ctx context.Context, name string, state []byte, file *os.File) error

	newSnapshot chan struct{}             // wakes the uploader
	verified    atomic.Pointer[scheduled] // the newest restorable snapshot of this run; pruning waits for one

	mu     sync.Mutex
	status AgentStatus
}

// RunAgent takes scheduled snapshots until ctx ends, and then returns nil. It fails only on
// unusable settings. log may be called from several goroutines.
func RunAgent(ctx context.Context, settingsPath string, log func(format string, args ...any)) error {
	settings, err := readSchedule(settingsPath)
	if err != nil {
		return fmt.Errorf("snapshot settings %s: %w", settingsPath, err)
	}
	return newAgent(settings, log).run(ctx)
}

func readSchedule(path string) (s machine.Schedule, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return s, err
	}
	if err := json.Unmarshal(data, &s); err != nil {
		return s, err
	}
	if s.Every <= 0 || s.Lineage == "" || s.Dir == "" {
		return s, errors.New("the interval, the lineage and the directory must be set; run rke up to rewrite the file")
	}
	s.Every = max(s.Every, shortestEvery)
	return s, CheckName(scheduledName(time.Now(), s.Lineage, s.Node))
}

func newAgent(settings machine.Schedule, log func(string, ...any)) *agent {
	a := &agent{Schedule: settings, log: log, newSnapshot: make(chan struct{}, 1)}
	a.store, a.capture = store{settings.Dir, settings.Lineage}, a.captureEtcd
	return a
}

func (a *agent) run(ctx context.Context) error {
	if err := os.MkdirAll(a.Dir, 0o700); err != nil {
		return err
	}
	if err := a.store.removeTempFiles(); err != nil {
		a.log("cannot remove unfinished files: %v", err)
	}
	a.loadStatus()
	now := time.Now()
	newest, found, err := a.store.newest(now)
	next := a.firstDue(now, newest, found && a.mayLeaveHost(newest))
	a.updateStatus(func(s *AgentStatus) { s.LastSuccess, s.LastName, s.Next = newest.at, newest.name, next })
	if err != nil {
		return err
	}
	a.log("taking a snapshot every %s and keeping it for %s; the next is due at %s",
		a.Every, a.Keep, next.UTC().Format(time.RFC3339))

	// Uploads run apart, so that a slow or absent S3 delays no snapshot.
	var uploader sync.WaitGroup
	defer uploader.Wait()
	if a.S3 != nil {
		uploader.Go(func() { a.uploadLoop(ctx) })
	}
	for failures := 0; sleepUntil(ctx, next); {
		if taken, ok := a.attempt(ctx); ok {
			next, failures = taken.at.Add(a.Every), 0
		} else {
			next, failures = time.Now().Add(a.retryDelay(failures)), failures+1
		}
		a.updateStatus(func(s *AgentStatus) { s.Next = next })
	}
	return nil
}

// firstDue goes by the newest file on disk, so that a restart does not reset the clock.
func (a *agent) firstDue(now time.Time, newest scheduled, found bool) time.Time {
	if found {
		return newest.at.Add(a.Every)
	}
	return now.Add(min(a.Every, firstDelay))
}

func (a *agent) retryDelay(failures int) time.Duration {
	return min(firstRetry<<min(failures, 10), longestRetry, a.Every)
}

// attempt takes one snapshot, records how it went, and tells whether there is a new file.
func (a *agent) attempt(ctx context.Context) (taken scheduled, ok bool) {
	taken.at = time.Now().UTC().Truncate(time.Second)
	taken.name = scheduledName(taken.at, a.Lineage, a.Node)
	problem, err := a.take(ctx, taken.name)
	if err != nil {
		if ctx.Err() == nil {
			a.log("snapshot failed: %v", err)
			a.updateStatus(func(s *AgentStatus) { s.LastError, s.LastErrorAt = err.Error(), time.Now() })
		}
		return taken, false
	}
	a.log("saved %s", taken.name)
	if problem == nil {
		a.verified.Store(&taken)
		problem = a.pruneDisk(taken)
	} else {
		problem = fmt.Errorf("snapshot %s cannot be restored by itself, so none is pruned: %w", taken.name, problem)
	}
	if problem != nil {
		a.log("%v", problem)
	}
	a.updateStatus(func(s *AgentStatus) {
		s.LastSuccess, s.LastName, s.LastError, s.LastErrorAt = taken.at, taken.name, "", time.Time{}
		if problem != nil {
			s.LastError, s.LastErrorAt = problem.Error(), time.Now()
		}
	})
	select {
	case a.newSnapshot <- struct{}{}:
	default:
	}
	return taken, true
}

// sleepUntil returns false if ctx ends first. A clock that is set back does not lengthen the wait.
func sleepUntil(ctx context.Context, due time.Time) bool {
	latest := time.Now().Add(time.Until(due))
	for ctx.Err() == nil {
		left := min(time.Until(due), time.Until(latest))
		if left <= 0 {
			return true
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(left, clockCheck)):
		}
	}
	return false
}
