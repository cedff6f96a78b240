package fleet

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"rke/docker"
	"rke/internal/client/state"
	"rke/internal/pure/config"
)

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

func TestTheStateFileIsLockedUntilUnlock(t *testing.T) {
	path, f := filepath.Join(t.TempDir(), "cluster.rkestate"), New(&config.Cluster{}, Options{})
	if err := f.Lock(t.Context(), LockRequest{StateFile: path}); err != nil || !f.Locked() {
		t.Fatal(err)
	}
	if _, err := LockStateFile(path); err == nil {
		t.Error("a second run got the lock")
	}
	f.Unlock()
	second, err := LockStateFile(path)
	if err != nil || f.Locked() || second.Release() != nil {
		t.Errorf("the lock stayed: %v", err)
	}
}
