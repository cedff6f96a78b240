package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// tempPrefix begins the name of every unfinished file of this package.
const tempPrefix = ".rke-unverified-"

// store is one lineage's scheduled snapshots in a directory that others may share.
type store struct{ dir, lineage string }

type scheduled struct {
	name string
	at   time.Time
}

func (s store) path(name string) string { return filepath.Join(s.dir, name+Extension) }

// list returns the newest first.
func (s store) list() ([]scheduled, error) {
	entries, err := os.ReadDir(s.dir)
	var found []scheduled
	for _, entry := range entries {
		name, zipped := strings.CutSuffix(entry.Name(), Extension)
		if at, ours := scheduledTime(name, s.lineage); ours && zipped && entry.Type().IsRegular() {
			found = append(found, scheduled{name, at})
		}
	}
	slices.SortFunc(found, func(a, b scheduled) int { return b.at.Compare(a.at) })
	return found, err
}

// newest passes over files dated in the future, which would put the schedule off until then.
func (s store) newest(now time.Time) (scheduled, bool, error) {
	all, err := s.list()
	for _, file := range all {
		if !file.at.After(now) && s.isComplete(file) {
			return file, true, nil
		}
	}
	return scheduled{}, false, err
}

// isComplete is a cheap test, since a file gets its name only after it is verified.
func (s store) isComplete(snapshot scheduled) bool {
	file, size, err := s.open(snapshot)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	_, err = openArchive(file, size)
	return err == nil
}

// isRestorable also asks whether its keys were seen to fit.
func (s store) isRestorable(snapshot scheduled) bool {
	return hasLabel(s.path(snapshot.name), s.lineage) && s.isComplete(snapshot)
}

func (s store) open(snapshot scheduled) (*os.File, int64, error) {
	file, err := os.Open(s.path(snapshot.name))
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// commit gives a verified file its name, durably, and replaces nothing.
func (s store) commit(temp, name string) error {
	if _, err := os.Lstat(s.path(name)); err == nil {
		return &fs.PathError{Op: "save", Path: s.path(name), Err: fs.ErrExist}
	}
	if err := os.Rename(temp, s.path(name)); err != nil {
		return err
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// removeTempFiles removes what a killed agent left unfinished.
func (s store) removeTempFiles() error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix) {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, entry.Name())))
		}
	}
	return err
}
