package state

import (
	"errors"
	"io/fs"
	"os"
)

// Delete removes a local file, if it exists.
func Delete(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
