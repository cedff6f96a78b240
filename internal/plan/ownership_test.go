package plan

import (
	"slices"
	"strings"
	"testing"

	"rke/internal/pure/config"
)

// onNewHost gives the cluster a file with one blank host, after the first keep of its own.
func onNewHost(t *testing.T, name string, keep int) rollout {
	r := newRollout(t, "v1.33.4")
	file, node := *r.Config, r.Config.Nodes[0]
	node.Address, node.InternalAddress, node.HostnameOverride = "192.0.2.9", "192.0.2.9", "n9"
	file.ClusterName, file.Nodes = name, slices.Concat(file.Nodes[:keep], []config.Node{node})
	r.SetConfig(&file)
	h := r.Host(node.Address)
	h.Unreachable, h.Prefix, h.Disk.System.ContainerdPath = "", "/", "/usr/bin/containerd"
	h.Engine.ID = "n9"
	r.Render(h)
	return r
}

func TestNewHostsUnderANewNameAreRefused(t *testing.T) {
	t.Parallel()
	r := onNewHost(t, "staging", 0)
	if changes, problem := r.play(""); len(changes) > 0 || !strings.Contains(problem, `To move "local"`) {
		t.Errorf("got %q after %q", problem, changes)
	}
	for edit, r := range map[string]rollout{
		"a move": onNewHost(t, "local", 0), "a new name": onNewHost(t, "staging", len(r.Record.Nodes())),
	} {
		if err := Next(r.World).Refusal; err != nil {
			t.Errorf("%s: %v", edit, err)
		}
	}
}

func TestARestoreOnNewHostsSparesALiveCluster(t *testing.T) {
	t.Parallel()
	r := onNewHost(t, "local", 0)
	if err := r.RestoreOwnership(r.Record); err == nil || !strings.Contains(err.Error(), "rehearse") {
		t.Errorf("got %v", err)
	}
	if err := r.RestoreOwnership(worldToRestore(t, "192.0.2.8").Record); err != nil {
		t.Errorf("another cluster's snapshot, which leaves the state's hosts alone: %v", err)
	}
	for _, h := range r.Hosts {
		h.Etcd.Healthy = false
	}
	if err := r.RestoreOwnership(r.Record); err != nil {
		t.Errorf("without a quorum: %v", err)
	}
	r = onNewHost(t, "local", len(r.Record.Nodes()))
	if err := r.RestoreOwnership(r.Record); err != nil {
		t.Errorf("with all of its hosts: %v", err)
	}
}
