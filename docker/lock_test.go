package docker

import (
	"testing"
	"time"
)

func TestALateEchoRevivesNoLock(t *testing.T) {
	lock := &Lock{lastEcho: time.Now().Add(-heartbeat)}
	if err := lock.recordEcho(); err != nil || !lock.Fresh() {
		t.Fatalf("a lock that was just heard from has lapsed (%v)", err)
	}
	lock.lastEcho = time.Now().Add(-holderTimeout)
	if lock.Fresh() || lock.recordEcho() == nil || lock.Fresh() {
		t.Error("the lock counts as held after a suspension")
	}
}
