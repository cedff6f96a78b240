//go:build linux

package harness

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// stepCount ends the steps that `rke plan` prints.
var stepCount = regexp.MustCompile(`(?m)^[1-9]\d* step\(s\)\.$`)

// CheckDryRun runs rke with --dry-run and no terminal. It must succeed, ask nothing, print steps as `rke plan` does,
// the text among them, and change nothing. Every configured host must be up.
func (c *Cluster) CheckDryRun(t testing.TB, text string, args ...string) {
	t.Helper()
	before := c.identities(t)
	c.CheckUntouched(t, c.Hosts(""), func() {
		result := c.RKE(t, slices.Concat(args, []string{"--dry-run", "--verbose"})...)
		if strings.Contains(result.Output, "[y/n]") {
			t.Error("the dry run asks a question")
		}
		if !strings.Contains(result.Stdout, text) || !stepCount.MatchString(result.Stdout) {
			t.Errorf("the dry run prints no plan with %q", text)
		}
	})
	after := c.identities(t)
	// The agent may have taken a scheduled snapshot meanwhile.
	maps.DeleteFunc(after, func(name, _ string) bool { return before[name] == "" && strings.Contains(name, "Z_etcd_") })
	if diff := cmp.Diff(before, after); diff != "" {
		t.Errorf("the dry run changed something (-before +after):\n%s", diff)
	}
}

// identities has the state file, each container's ID, each snapshot's checksum, and each etcd member's cluster ID.
func (c *Cluster) identities(t testing.TB) map[string]string {
	t.Helper()
	found := map[string]string{"cluster.rkestate": c.ReadFile(t, "cluster.rkestate")}
	// Without a quorum, components restart by themselves, so only their IDs count.
	for name, identity := range c.Containers(t) {
		found[name], _, _ = strings.Cut(identity, " ")
	}
	const snapshots = `for file in ` + SnapshotDir + `*; do [ ! -f "$file" ] || sha256sum "$file"; done`
	for _, number := range c.Hosts("") {
		host := c.Lab.Host(number)
		for line := range strings.Lines(host.Shell(t, snapshots)) {
			sum, file, _ := strings.Cut(strings.TrimSpace(line), "  ")
			found[host.Name()+":"+file] = sum
		}
		if found[host.Name()+"/etcd"] != "" {
			// A serializable read needs no quorum.
			var reply struct{ Header etcdHeader }
			NoError(t, host.etcdJSON(&reply, "get", "health", "--consistency=s"))
			found[host.Name()+"'s etcd cluster"] = strconv.FormatUint(reply.Header.ClusterID, 16)
		}
	}
	return found
}
