package plan

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// A host is a word: what it holds, then who lists it, of the file (f) and the state (s), and whether
// --clean-host (c) does.
func worldToRemove(t *testing.T, hosts string, hasState bool) *World {
	w := worldToRestore(t, "192.0.2.1")
	r, file, recorded := w.Record, *w.Config, *w.Config
	file.Nodes, recorded.Nodes, r.Config = nil, nil, &recorded
	seen := map[string]*Host{}
	w.Request.CleanHosts = map[string]bool{}
	for i, word := range strings.Fields(hosts) {
		holds, listers, _ := strings.Cut(word, ":")
		address := strconv.Itoa(i)
		node := config.Node{Address: address, HostnameOverride: address}
		h := &Host{Prefix: "/", Engine: machine.Engine{ID: address}}
		switch holds {
		case "stranded":
			h.Instances = map[string]machine.Instance{machine.Kubelet: {ID: "old"}}
			h.Stranded = machine.Stranded{Container: "old", Dirs: []string{"/opt/volumes"}}
			fallthrough
		case "ours":
			h.Disk.Files = map[string]machine.File{machine.OwnerFile: {Content: ownerMark(r.ID(), r.Lineage)}}
		case "other":
			h.Disk.Files = map[string]machine.File{machine.OwnerFile: {Content: ownerMark(r.ID(), "other")}}
		case "kubeadm":
			h.Disk.WALs = map[string]machine.WAL{"/var/lib/etcd/member/wal": {ClusterID: 99}}
		case "down":
			h.Unreachable = "it is down"
		}
		if seen[address] = h; strings.Contains(listers, "f") {
			file.Nodes = append(file.Nodes, node)
		}
		if strings.Contains(listers, "s") {
			recorded.Nodes = append(recorded.Nodes, node)
		}
		w.Request.CleanHosts[address] = strings.Contains(listers, "c")
	}
	if !hasState {
		r = record.Record{}
	}
	w.Record, w.shared.byAddress = r, seen
	w.SetConfig(&file)
	return w
}

func TestRemoveErasesOnlyTheClusterThatIsMeant(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		hosts        string
		noState      bool
		erases, says string
	}{
		{hosts: "ours:fs ours:fs", erases: "0 1"},
		{hosts: "blank:fs ours:fs blank:f", erases: "0 1"},
		{hosts: "down:fs ours:fs", erases: "1"},
		{hosts: "ours:fs other:s", erases: "0"},
		{hosts: "ours:fs ours:sc other:fc", erases: "0 1 2"},
		{hosts: "ours:fs stranded:fs", says: "--clean-host 1"},
		{hosts: "ours:fs stranded:fsc", erases: "0 1"},
		{hosts: "ours:fs ours:s", says: "--clean-host 1"},
		{hosts: "blank:f down:f ours:s", says: "leaves out"},
		{hosts: "ours:fs other:f", says: "not that of every host"},
		{hosts: "other:f ours:s", says: "get-state-file"},
		{hosts: "kubeadm:fs", says: "the data of etcd cluster 63"},
		{hosts: "ours:f other:f", noState: true, says: "--clean-host 0,1"},
		{hosts: "kubeadm:f", noState: true, says: "no state file"},
		{hosts: "blank:f", noState: true},
		{hosts: "ours:fc blank:f", noState: true, erases: "0"},
	} {
		removal, err := worldToRemove(t, c.hosts, !c.noState).Removal()
		if (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%q: got %v, want %q", c.hosts, err, c.says)
		}
		if got := labels(removal.Erase); !slices.Equal(got, strings.Fields(c.erases)) {
			t.Errorf("%q: erases %v, want %q", c.hosts, got, c.erases)
		}
	}
}
