// Package state locks, loads and atomically saves the local state file.
package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	utilio "k8s.io/utils/io"

	"rke/internal/pure/record"
)

// MaxSize is far above the state of the largest cluster.
const MaxSize = 64 << 20

// UnreadableError is a state file that exists and cannot be used. It is never overwritten.
type UnreadableError struct {
	Path string
	Err  error
}

func (e *UnreadableError) Error() string {
	remedy := "put back a good copy, or rebuild it from the hosts with `rke util get-state-file`"
	if errors.Is(e.Err, record.ErrNewerFormat) {
		remedy = "use that rke or a later one"
	} else if _, broken := errors.AsType[*brokenLink](e.Err); broken {
		remedy = "mount or put back what it leads to. If that is gone for good, or the cluster is new, remove the link"
	}
	return fmt.Sprintf("cannot use the state file %s: %v. Nothing was changed; %s", e.Path, e.Err, remedy)
}

func (e *UnreadableError) Unwrap() error { return e.Err }

// Load returns the record and the file's bytes. A missing file gives the zero record; one behind a broken link
// is not known to be missing.
func Load(path string) (record.Record, []byte, error) {
	data, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = checkLinks(path); err == nil {
			return record.Record{}, nil, nil
		}
	}
	var r record.Record
	if err == nil {
		r, err = record.Decode(data)
	}
	if err != nil {
		return record.Record{}, nil, &UnreadableError{path, err}
	}
	return r, data, nil
}

func read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := utilio.ReadAtMost(f, MaxSize+1)
	if errors.Is(err, utilio.ErrLimitReached) {
		err = fmt.Errorf("it is larger than %d MiB", MaxSize>>20)
	}
	return data, err
}

// Write replaces a private file, so that a crash leaves either the old content or the new. A link stays a link.
func Write(path string, data []byte) error {
	if err := checkLinks(path); err != nil {
		return fmt.Errorf("cannot save %s: %w; mount or create that, or remove the link", path, err)
	}
	path = resolveLink(path)
	if err := replace(path, data); err != nil {
		return fmt.Errorf("cannot save %s: %w", path, err)
	}
	// Not every system can sync a directory, and the content is in place either way.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

func replace(path string, data []byte) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// KeepCopy copies a file that is about to be replaced to <path>.<why>-<time>, and returns that
// name, or "" if there is no such file. The copy of a linked file lies beside the target, so keys stay in their vault.
func KeepCopy(path, why string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	kept := resolveLink(path) + "." + why + "-" + time.Now().UTC().Format("20060102T150405.000Z")
	return kept, Write(kept, data)
}
