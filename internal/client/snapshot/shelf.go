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

// shelf is one lineage's scheduled snapshots in a directory that others may share.
type shelf struct{ dir, lineage string }

type scheduled struct {
	name string
	at   time.Time
}

func (s shelf) path(name string) string { return filepath.Join(s.dir, name+Extension) }

// list returns the newest first.
func (s shelf) list() ([]scheduled, error) {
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
func (s shelf) newest(now time.Time) (scheduled, bool, error) {
	all, err := s.list()
	for _, file := range all {
		if !file.at.After(now) && s.whole(file) {
			return file, true, nil
		}
	}
	return scheduled{}, false, err
}

// whole is a cheap test, since a file gets its name only after it is verified.
func (s shelf) whole(snapshot scheduled) bool {
	file, size, err := s.open(snapshot)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	_, err = openArchive(file, size)
	return err == nil
}

// restorable also asks whether its keys were seen to fit.
func (s shelf) restorable(snapshot scheduled) bool {
	return hasLabel(s.path(snapshot.name), s.lineage) && s.whole(snapshot)
}

func (s shelf) open(snapshot scheduled) (*os.File, int64, error) {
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

// place gives a verified file its name, durably, and replaces nothing.
func (s shelf) place(temp, name string) error {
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

// sweep removes what a killed agent left unfinished.
func (s shelf) sweep() error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix) {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, entry.Name())))
		}
	}
	return err
}
