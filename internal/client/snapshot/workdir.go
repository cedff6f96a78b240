package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
)

// workDir is where a snapshot is put together or unpacked, and the check that it has room.
type workDir struct {
	dir        string
	checkSpace func(dir string, size int64) error
	// unnamed has files deleted as soon as they are open, so that neither a kill nor a power cut leaves one.
	unnamed bool
}

// tempFile is an open file, which can be opened again by path.
type tempFile struct {
	*os.File
	path    string
	unnamed bool
}

func (w workDir) create(suffix string) (tempFile, error) {
	file, err := os.CreateTemp(w.dir, tempPrefix+"*"+suffix)
	switch {
	case err != nil:
		return tempFile{}, err
	case !w.unnamed || runtime.GOOS != "linux":
		return tempFile{File: file, path: file.Name()}, nil
	}
	return tempFile{file, fmt.Sprintf("/proc/self/fd/%d", file.Fd()), true}, os.Remove(file.Name())
}

// discard may be repeated, and may follow a rename.
func (f tempFile) discard() error {
	if f.File == nil {
		return nil
	}
	if _ = f.Close(); f.unnamed {
		return nil
	}
	if err := os.Remove(f.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
