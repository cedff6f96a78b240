package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Download writes a good copy of a snapshot to a new local file, as it is stored. It returns where that copy was.
func (s *Store) Download(ctx context.Context, source Source, file string) (where string, err error) {
	if _, err := os.Lstat(file); err == nil {
		return "", fmt.Errorf("%s exists; give another --file", file)
	}
	err = InTempDir(func(dir string) error {
		f := &finder{Store: s, dir: dir, choice: s.newChooser(), keepAt: filepath.Join(dir, "chosen")}
		_, found, err := f.find(ctx, source)
		if err = cmp.Or(err, f.keepErr); err != nil {
			return err
		}
		where = found.where
		return copyWhole(f.keepAt, file)
	})
	return where, err
}

// copyWhole gives the file its name only once it is complete.
func copyWhole(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	partial, err := os.CreateTemp(filepath.Dir(to), ".rke-download-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	_, err = io.Copy(partial, source)
	if err := errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), to)
}
