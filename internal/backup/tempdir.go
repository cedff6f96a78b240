package backup

import (
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/gofrs/flock"
)

const (
	tempDirPrefix = "rke-snapshot-"
	// tempDirLock marks a directory as rke's, and is locked for as long as its process lives.
	tempDirLock = ".rke-lock"
)

// tempDirs has the directories that this process is using.
var tempDirs sync.Map

// InTempDir gives do a private directory, since a snapshot holds every Secret.
func InTempDir(do func(dir string) error) error {
	// Until the directory is gone, a log line for a closed pipe fails instead of ending the process.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)

	dir, err := os.MkdirTemp("", tempDirPrefix)
	if err != nil {
		return err
	}
	tempDirs.Store(dir, nil)
	defer tempDirs.Delete(dir)
	lock := flock.New(filepath.Join(dir, tempDirLock))
	if lock.Lock() != nil {
		_ = os.Remove(lock.Path()) // on a disk without locks, it must not look abandoned
	}
	return errors.Join(do(dir), lock.Unlock(), os.RemoveAll(dir))
}

// DeleteTempDirs is for a process that is about to end without waiting for its work.
func DeleteTempDirs() {
	for dir := range tempDirs.Range {
		_ = os.RemoveAll(dir.(string)) // what stays is the next command's
	}
}

// DeleteAbandonedTempDirs deletes, and names, those that a killed process left.
func DeleteAbandonedTempDirs() (deleted []string) {
	entries, _ := os.ReadDir(os.TempDir()) // whoever needs the directory reports that it cannot be used
	for _, entry := range entries {
		dir := filepath.Join(os.TempDir(), entry.Name())
		isTempDir := entry.IsDir() && strings.HasPrefix(entry.Name(), tempDirPrefix)
		if isTempDir && isAbandoned(dir) && os.RemoveAll(dir) == nil {
			deleted = append(deleted, dir)
		}
	}
	return deleted
}

func isAbandoned(dir string) bool {
	lock := flock.New(filepath.Join(dir, tempDirLock), flock.SetFlag(os.O_RDWR))
	// One that holds no data may be so new that it is yet to be locked.
	files, _ := os.ReadDir(dir)
	if info, err := os.Lstat(lock.Path()); err != nil || !info.Mode().IsRegular() || len(files) < 2 {
		return false
	}
	free, _ := lock.TryLock()
	return free && lock.Unlock() == nil
}
