package state

import (
	"fmt"
	"os"
	"path/filepath"
)

// brokenLink is a symbolic link that leads nowhere, such as into a vault that is not mounted.
type brokenLink struct{ link, target string }

func (e *brokenLink) Error() string {
	return fmt.Sprintf("%s is a link to %s, which is not there", e.link, e.target)
}

// checkLinks finds a broken link at a path or at a directory above it.
func checkLinks(path string) error {
	for {
		if _, err := os.Stat(path); err == nil {
			return nil
		}
		if target, err := os.Readlink(path); err == nil {
			return &brokenLink{path, target}
		}
		parent := filepath.Dir(path)
		if parent == path {
			return nil
		}
		path = parent
	}
}

// resolveLink gives the file that a link leads to, and any other path as it is.
func resolveLink(path string) string {
	if _, err := os.Readlink(path); err != nil {
		return path
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}
