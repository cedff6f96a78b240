//go:build linux

package harness

import (
	"context"
	"testing"
	"time"
)

const monitorInterval = 250 * time.Millisecond

// Monitor tests a condition in the background, over and over.
type Monitor struct {
	what    string
	stop    context.CancelFunc
	done    chan struct{}
	longest time.Duration // from the start of a failed test to the end of the last in its row
	cause   error         // the first of that row
}

// StartMonitor waits until the condition returns nil, and watches it from then on.
func StartMonitor(t testing.TB, what string, condition func() error) *Monitor {
	t.Helper()
	Eventually(t, what, condition)
	ctx, stop := context.WithCancel(t.Context())
	m := &Monitor{what: what, stop: stop, done: make(chan struct{})}
	go m.run(ctx, condition)
	return m
}

func (m *Monitor) run(ctx context.Context, condition func() error) {
	defer close(m.done)
	pace := time.NewTicker(monitorInterval)
	defer pace.Stop()
	var since time.Time
	var first error
	for ; ctx.Err() == nil; <-pace.C {
		if first == nil {
			since = time.Now()
		}
		err := condition()
		if err == nil || first == nil {
			first = err
		}
		if lasted := time.Since(since); err != nil && lasted > m.longest {
			m.longest, m.cause = lasted, first
		}
	}
}

// Check ends the watching, and fails the test if the condition ever failed for longer than limit.
// With 0 it must never have failed.
func (m *Monitor) Check(t testing.TB, limit time.Duration) {
	t.Helper()
	m.stop()
	<-m.done
	if m.longest > limit {
		t.Errorf("wanted %s, but for %s: %v", m.what, m.longest.Round(time.Millisecond), m.cause)
	} else if m.cause != nil {
		t.Logf("the longest time without %s was %s", m.what, m.longest.Round(time.Millisecond))
	}
}
