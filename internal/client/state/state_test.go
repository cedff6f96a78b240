package state

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func content(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func statePath(t *testing.T) string { return filepath.Join(t.TempDir(), "cluster.rkestate") }

func checkFileCount(t *testing.T, beside string, want int) {
	t.Helper()
	if entries, err := os.ReadDir(filepath.Dir(beside)); err != nil || len(entries) != want {
		t.Errorf("the directory holds %v (%v), want %d file(s)", entries, err, want)
	}
}

func TestLoad(t *testing.T) {
	const path = "../../pure/record/testdata/format1.json"
	if r, data, err := Load(path); err != nil || !r.Exists() || string(data) != content(t, path) {
		t.Errorf("a good file: exists %t, %d bytes, %v", r.Exists(), len(data), err)
	}
	if r, data, err := Load(statePath(t)); err != nil || r.Exists() || data != nil {
		t.Errorf("a missing file: exists %t, %d bytes, %v", r.Exists(), len(data), err)
	}
}

func TestUnreadableIsNotMissing(t *testing.T) {
	write := func(text string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(text), 0o600) }
	}
	for name, c := range map[string]struct {
		create func(path string) error
		says   string
	}{
		"empty":     {write(""), "rke util get-state-file"},
		"truncated": {write(`{"formatVersion": 1, "rec`), "rke util get-state-file"},
		"newer":     {write(`{"formatVersion": 99}`), "use that rke or a later one"},
		"directory": {func(path string) error { return os.Mkdir(path, 0o700) }, "Nothing was changed"},
		"huge": {
			func(path string) error { return errors.Join(write("")(path), os.Truncate(path, MaxSize+1)) },
			"larger than 64 MiB",
		},
	} {
		path := statePath(t)
		must(t, c.create(path))
		_, _, err := Load(path)
		unreadable, ok := errors.AsType[*UnreadableError](err)
		if !ok || unreadable.Path != path || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want %q", name, err, c.says)
		}
	}
}

func TestWriteReplacesWholeAndPrivately(t *testing.T) {
	path := statePath(t)
	must(t, os.WriteFile(path, []byte("old"), 0o644))
	second := filepath.Join(filepath.Dir(path), "second name")
	must(t, os.Link(path, second))
	must(t, Write(path, []byte("new")))
	info, err := os.Stat(path)
	must(t, err)
	if content(t, path) != "new" || info.Mode().Perm() != 0o600 {
		t.Errorf("the file holds %q with mode %s", content(t, path), info.Mode())
	}
	if content(t, second) != "old" {
		t.Error("the old file was written in place, where a crash would cut it short")
	}
	checkFileCount(t, path, 2)
}

func TestWriteFollowsLink(t *testing.T) {
	target, link := statePath(t), statePath(t)
	must(t, Write(target, []byte("old")))
	must(t, os.Symlink(target, link))
	must(t, Write(link, []byte("new")))
	if got := content(t, target); got != "new" {
		t.Errorf("the link's target holds %q", got)
	}
}

func TestFailedWriteLeavesNoKeysBehind(t *testing.T) {
	path := statePath(t)
	must(t, os.Mkdir(path, 0o700))
	if err := Write(path, []byte("keys")); err == nil || !strings.Contains(err.Error(), "cannot save "+path) {
		t.Errorf("got %v", err)
	}
	checkFileCount(t, path, 1)
}

func TestKeepCopy(t *testing.T) {
	path := statePath(t)
	if kept, err := KeepCopy(path, "replaced"); kept != "" || err != nil {
		t.Errorf("a missing file gives %q, %v", kept, err)
	}
	must(t, Write(path, []byte("old")))
	kept, err := KeepCopy(path, "replaced")
	must(t, err)
	if !strings.HasPrefix(kept, path+".replaced-") || content(t, kept) != "old" || content(t, path) != "old" {
		t.Errorf("the copy %s holds %q", kept, content(t, kept))
	}
}

func TestLockNamesItsHolderAndOutlastsSaves(t *testing.T) {
	path := statePath(t)
	lock, err := TryLock(path, "ann")
	must(t, err)
	must(t, Write(path, []byte("state")))
	_, err = TryLock(path, "bob")
	if locked, ok := errors.AsType[*LockedError](err); !ok || locked.Holder != "ann" {
		t.Errorf("got %v, want the lock of ann", err)
	}
	must(t, lock.Release())
	checkFileCount(t, path, 1)
}

func TestKilledRunsLockFileStopsNobody(t *testing.T) {
	path := statePath(t)
	must(t, os.WriteFile(path+".lock", []byte("a killed run"), 0o600))
	lock, err := TryLock(path, "ann")
	must(t, err)
	must(t, lock.Release())
}

func TestLockHasOneHolderAtATime(t *testing.T) {
	path := statePath(t)
	var holders, taken atomic.Int32
	var rivals sync.WaitGroup
	for range 8 {
		rivals.Go(func() {
			for range 200 {
				lock, err := TryLock(path, "rival")
				if err != nil {
					continue
				}
				taken.Add(1)
				if holders.Add(1) > 1 {
					t.Error("two hold the lock")
				}
				_, _ = os.Stat(path) // lets a rival run
				holders.Add(-1)
				if err := lock.Release(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	if rivals.Wait(); taken.Load() == 0 {
		t.Error("nobody got the lock")
	}
}
