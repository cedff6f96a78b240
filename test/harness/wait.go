//go:build linux

package harness

import (
	"testing"
	"time"
)

// Patience is long enough for a pod or a component to start on a busy machine.
const Patience = 5 * time.Minute

// Eventually calls the condition until it returns nil, and fails the test with its last error
// if that takes longer than Patience.
func Eventually(t testing.TB, what string, condition func() error) {
	t.Helper()
	Within(t, Patience, what, condition)
}

// Within is Eventually with a limit of the caller's.
func Within(t testing.TB, limit time.Duration, what string, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", limit, what, err)
		}
		time.Sleep(pause)
	}
}
