//go:build soak

package soak

import (
	"strings"
	"testing"

	"rke/test/harness"
)

// TestPowerCutWhileAFileIsWritten needs a virtual machine: any other host keeps its page cache through a cut.
func TestPowerCutWhileAFileIsWritten(t *testing.T) {
	t.Parallel()
	lab := labOf(t, "", harness.VM)
	vm, c := lab.Host(2), lab.Workspace(t)
	version := func(letter string) string {
		content := strings.Repeat(letter, 1<<20)
		c.WriteFile(t, "content", content)
		return content
	}
	first := version("a")
	c.Configure(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Worker, 2)...),
		Extra: harness.NoPods + "files: [{path: /srv/cut/file, content: {from_file: content}, nodes: [node2]}]\n",
	})
	up := []string{"up", "--wait-timeout", emulated.String()}
	c.RKE(t, up...)
	cut := func() string {
		vm.Stop(t)
		vm.Start(t)
		return vm.ReadFile(t, "/srv/cut/file")
	}

	second := version("b")
	staging := harness.Start(t, vm.Command("sh", "-c",
		`echo watching; until set -- /srv/cut/.rke-tmp.*; [ -s "$1" ]; do :; done; echo staged`))
	staging.AwaitOutput(t, "watching")
	run := c.Start(t, up...)
	staging.AwaitOutput(t, "staged")
	vm.Stop(t)
	run.Kill()
	if got := cut(); got != first && got != second {
		t.Fatalf("a cut during the write left %d bytes of neither version", len(got))
	}

	c.RKE(t, up...)
	third := version("c")
	vm.Shell(t, "sysctl -qw vm.dirty_writeback_centisecs=0")
	c.RKE(t, up...).Says(t, "Write /srv/cut/file on node2")
	vm.Shell(t, "echo lost >/srv/unflushed")
	if got := cut(); got != third {
		t.Errorf("a cut after the write left %d bytes that begin with %.1q", len(got), got)
	}
	if kept, _ := vm.Try("cat", "/srv/unflushed"); kept == "lost" {
		t.Error("the cut kept data that was never flushed, so it shows nothing")
	}
}
