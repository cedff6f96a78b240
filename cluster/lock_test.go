package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"rke/docker"
	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/config"
)

// canLock takes a word a host: its roles' initials, then - if it is down and x if it has departed.
func canLock(hosts string) bool {
	s := &Session{world: &plan.World{}}
	for i, word := range strings.Fields(hosts) {
		h := &plan.Host{Departed: strings.Contains(word, "x")}
		h.Engine.ID = strconv.Itoa(i)
		for _, role := range []string{config.RoleEtcd, config.RoleControlPlane, config.RoleWorker} {
			if strings.Contains(word, role[:1]) {
				h.Node.Role = append(h.Node.Role, role)
			}
		}
		if strings.Contains(word, "-") {
			h.Unreachable = "it is down"
		}
		s.world.Hosts = append(s.world.Hosts, h)
	}
	reachable, majority := s.keepers()
	return len(reachable) >= majority
}

func TestLockMajority(t *testing.T) {
	for hosts, want := range map[string]bool{
		"ec- ec ec":      true,
		"ec- ec- ec":     false,
		"ec w- w-":       true,
		"ec c-":          true,
		"ec- c":          false,
		"ec ec-":         false,
		"ec ec-x ec-x":   true,
		"e e e- c c- c-": true,
	} {
		if got := canLock(hosts); got != want {
			t.Errorf("%q: got %t, want %t", hosts, got, want)
		}
	}
}

func TestRunsThatSeeDifferentHostsNeverBothLock(t *testing.T) {
	for _, roles := range [][]string{{"ec", "c"}, {"ec", "ec", "ec", "c"}, {"e", "e", "c", "c"}, {"e", "e", "e", "c", "c", "c"}} {
		for split := range 1 << len(roles) {
			var sides [2]string
			for i, role := range roles {
				sides[split>>i&1] += role + " "
				sides[1-split>>i&1] += role + "- "
			}
			if canLock(sides[0]) && canLock(sides[1]) {
				t.Errorf("both %q and %q can lock", sides[0], sides[1])
			}
		}
	}
}

func TestLockOfARunThatDiedHereIsOutwaited(t *testing.T) {
	ended := exec.Command(os.Args[0], "-test.run=^$")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}
	onHost := func(holder string) error { return fmt.Errorf("on node1: %w", &docker.LockedError{Holder: holder}) }
	for err, want := range map[error]time.Duration{
		onHost(fmt.Sprintf(holderFormat(), ended.Process.Pid)):          silenceGrace,
		onHost(fmt.Sprintf("ci@elsewhere (pid %d)", ended.Process.Pid)): closeGrace,
		onHost(holder()):                     closeGrace,
		&state.LockedError{Holder: holder()}: closeGrace,
	} {
		if got, isLocked := lockGrace(err); got != want || !isLocked {
			t.Errorf("%v: waits %s, want %s", err, got, want)
		}
	}
	if _, isLocked := lockGrace(errors.New("no space left on device")); isLocked {
		t.Error("another failure passes for a lock")
	}
}
