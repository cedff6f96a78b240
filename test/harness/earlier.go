//go:build linux

package harness

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// ReleasedCommit is the oldest rke whose clusters and snapshots must go on working.
const ReleasedCommit = "a84a8a3a48edf11b43123c8581899f87ee3fb6dc"

// BuildCommit builds the rke of an earlier commit, and returns its path. It lasts until the test ends.
func BuildCommit(t testing.TB, commit string) string {
	t.Helper()
	dir := t.TempDir()
	archive, binary := filepath.Join(dir, "source.tar"), filepath.Join(dir, "rke")
	if err := Run(t, exec.Command("git", "-C", Root(), "archive", "--output", archive, commit)).Err(); err != nil {
		t.Fatalf("this test builds commit %s, which git cannot give here. "+
			"It needs a clone with its history; in a shallow one, run `git fetch --unshallow`.\n%v", commit, err)
	}
	Run(t, exec.Command("tar", "-xf", archive, "-C", dir)).Must(t)
	version := "v2.0.0-dev.g" + commit[:min(len(commit), 7)]
	build := exec.Command("go", "build", "-ldflags", "-s -w -X rke/cmd.version="+version, "-o", binary, ".")
	// The snapshot agent is this file, and runs where there may be no C library.
	build.Dir, build.Env = dir, append(build.Environ(), "CGO_ENABLED=0")
	Run(t, build).Must(t)
	return binary
}

// Using is the same directory, operated with another rke.
func (c *Cluster) Using(binary string) *Cluster {
	other := *c
	other.binary = binary
	return &other
}
