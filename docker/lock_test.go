package docker

import (
	"testing"
	"time"
)

func TestALateEchoRevivesNoLock(t *testing.T) {
	lock := &Lock{heard: time.Now().Add(-heartbeat)}
	if err := lock.hear(); err != nil || !lock.Fresh() {
		t.Fatalf("a lock that was just heard from has lapsed (%v)", err)
	}
	lock.heard = time.Now().Add(-holderPatience)
	if lock.Fresh() || lock.hear() == nil || lock.Fresh() {
		t.Error("the lock counts as held after a suspension")
	}
}
