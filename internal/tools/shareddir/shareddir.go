// Package shareddir finds test data that is kept beside the checkout, because it is not ours to publish.
package shareddir

import (
	"os"
	"path/filepath"
	"testing"
)

// Path returns the named entry of the nearest "shared" directory above the test, or skips the test.
func Path(t testing.TB, name ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped by -short: it needs ../shared")
	}
	entry := filepath.Join(name...)
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		path := filepath.Join(dir, "shared", entry)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	t.Skipf("skipped: ../shared/%s is absent", entry)
	return ""
}
