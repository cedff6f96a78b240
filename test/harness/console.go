//go:build linux

package harness

import (
	"path/filepath"
	"strconv"
	"testing"
)

// Console is what the host has printed on its console.
func (h Host) Console(t testing.TB) string {
	t.Helper()
	return string(readFile(t, filepath.Join(h.lab.Dir, strconv.Itoa(h.Number), "console.log")))
}
