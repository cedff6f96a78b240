package state

import (
	"errors"
	"fmt"
	"os"

	"github.com/gofrs/flock"
)

// LockedError names the run on this machine that holds the lock.
type LockedError struct{ Holder string }

func (e *LockedError) Error() string { return "the state file is locked by " + e.Holder }

// Lock keeps other runs on this machine away from a state file. The lock is on a file beside
// it, because saving replaces the state file itself. The system drops it when the process dies.
type Lock struct{ lock *flock.Flock }

// TryLock takes the lock or returns a *LockedError.
func TryLock(statePath, holder string) (*Lock, error) {
	// A restore goes on without a state file, and must learn before its first change that it could save none.
	if err := checkLinks(statePath); err != nil {
		return nil, &UnreadableError{statePath, err}
	}
	lock := flock.New(statePath + ".lock")
	held, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w", statePath, err)
	}
	if !held {
		name, err := os.ReadFile(lock.Path())
		if err != nil || len(name) == 0 {
			name = []byte("another run on this machine")
		}
		return nil, &LockedError{string(name)}
	}
	// A run that was releasing may have removed the file between our open and our lock.
	if !isLinked(lock) {
		return nil, errors.Join(&LockedError{"a run that is just ending"}, lock.Unlock())
	}
	_ = os.WriteFile(lock.Path(), []byte(holder), 0o600) // only a courtesy, and Windows refuses it
	return &Lock{lock}, nil
}

// isLinked reports whether the locked file is still the one at its path.
func isLinked(lock *flock.Flock) bool {
	held, err := lock.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(lock.Path())
	return err == nil && os.SameFile(held, named)
}

// Release gives the lock up and leaves no file behind.
func (l *Lock) Release() error {
	_ = os.Remove(l.lock.Path()) // Windows cannot remove an open file; a leftover does no harm
	return l.lock.Unlock()
}
