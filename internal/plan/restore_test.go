package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// worldToRestore is a formed cluster of etcd cluster 7, all of whose hosts were seen to hold it.
func worldToRestore(t *testing.T, addresses ...string) *World {
	t.Helper()
	text := "nodes:\n"
	for _, address := range addresses {
		text += "- {address: " + address + ", user: u, role: [etcd, controlplane, worker]}\n"
	}
	file, report := config.Parse([]byte(text))
	if err := report.Err("cluster.yml"); err != nil {
		t.Fatal(err)
	}
	file, err := file.Resolve(config.Pinned{})
	if err != nil {
		t.Fatal(err)
	}
	w := &World{Now: time.Now()}
	w.SetConfig(file)
	createCluster(t, w, addresses[0])
	r := w.Record
	r.Etcd = record.Etcd{Stage: record.Formed, ClusterID: 7}
	for _, h := range w.Hosts {
		h.Unreachable, h.Prefix = "", "/"
		h.Disk.Files = map[string]machine.File{machine.OwnerFile: {Content: ownerMark(r.ID(), r.Lineage)}}
		h.Disk.WALs = map[string]machine.WAL{"/var/lib/etcd/member/wal": {ClusterID: 7, MemberID: 1}}
	}
	w.SetRecord(r, nil)
	return w
}

func assumeRestore(w *World, snapshot record.Record) record.Record {
	w.SetRecord(w.RestoreRecord(snapshot, Database{Name: "n", Digest: "d", Revision: 100, HasChecksum: true}, 40), nil)
	w.SetConfig(w.Config)
	r, _ := w.commitRestore() // only making a CA can fail
	return r
}

func TestARestoreOutranksAllThatCameBefore(t *testing.T) {
	t.Parallel()
	w := worldToRestore(t, "192.0.2.1", "192.0.2.2")
	snapshot := w.Record
	w.Record.Etcd.LastRevision, w.Hosts[1].Etcd.Revision = 2*revisionGap, 2*revisionGap+500
	w.Hosts[1].Disk.WALs["/var/lib/etcd/member/wal"] = machine.WAL{ClusterID: 9}

	r := assumeRestore(w, snapshot)

	if start := 100 + r.Etcd.Restore.Bump; start != 3*revisionGap+500 || r.Etcd.LastRevision != start {
		t.Errorf("it starts at revision %d and records %d", start, r.Etcd.LastRevision)
	}
	if r.Serial <= 40 || !slices.Equal(r.Etcd.Retired, []record.ID{7, 9}) || len(r.FormerIDs) > 0 {
		t.Errorf("serial %d, retired %v, former IDs %v", r.Serial, r.Etcd.Retired, r.FormerIDs)
	}
}

func TestARestoreNeverClaimsTheSnapshotsHosts(t *testing.T) {
	t.Parallel()
	snapshot := worldToRestore(t, "192.0.2.9").Record
	w := worldToRestore(t, "192.0.2.1")
	former := w.Record.ID()

	r := assumeRestore(w, snapshot)

	if w.Host("192.0.2.9") != nil || len(r.Departed) > 0 {
		t.Errorf("the snapshot's host would be cleaned: departed %v", r.Departed)
	}
	err := w.restoreRefusal()
	if err != nil || r.ID() != snapshot.ID() || !slices.Equal(r.FormerIDs, []string{former}) {
		t.Errorf("refusal %v, ID %s, former IDs %v", err, r.ID(), r.FormerIDs)
	}
}

func TestARestoreRefuses(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*World){
		"--gone 192.0.2.2": func(w *World) { w.Hosts[1].Unreachable = "timed out" },
		"the state file does not know": func(w *World) {
			w.Hosts[1].Disk.Files[machine.OwnerFile] = machine.File{Content: []byte("other")}
		},
	} {
		w := worldToRestore(t, "192.0.2.1", "192.0.2.2")
		change(w)
		assumeRestore(w, w.Record)
		if err := w.restoreRefusal(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want a refusal with %q, got %v", want, err)
		}
	}
}

func TestALastStepThatFailsIsNoSuccess(t *testing.T) {
	t.Parallel()
	for failing, arrange := range map[string]func(rollout){
		"Delete node old": func(r rollout) {
			r.Record.Etcd.Restore = &record.Restore{Name: "n"}
			r.API.SetNode(machine.Node{Name: "old"})
		},
		"Delete RKE1's Jobs and their rights": func(r rollout) {
			r.API.Leftovers = []string{"ClusterRoleBinding job-deployer"}
		},
		"Check n1 for etcd v2 data": func(r rollout) {
			pinned := *r.Config
			pinned.SystemImages.Etcd = "example.com/etcd:v3.6.14"
			r.SetConfig(&pinned)
		},
	} {
		r := newRollout(t, "v1.33.4")
		arrange(r)
		changes, problem := r.play(failing)
		if r.inStages(changes, failing); problem == "" {
			t.Errorf("%q failed unnoticed", failing)
		}
		r.inStages(r.mustPlay(), failing)
	}
}

func TestVersionForData(t *testing.T) {
	t.Parallel()
	nodes := config.Version{Major: 1, Minor: 33, Patch: 4}
	for _, c := range []struct{ recorded, wanted, want string }{
		{"v1.33.9", "v1.33.9", "v1.33.9"},
		{"v1.34.3", "v1.34.3", "v1.34.3"},
		{"v1.34.3", "v1.33.4", "v1.33.4"},
		{"v1.36.3", "v1.36.3", "v1.33.4"},
		{"v1.32.3", "v1.32.3", "v1.33.4"},
		{"", "v1.37.2", "v1.33.4"},
	} {
		if got := VersionForData(c.recorded, c.wanted, nodes); got != c.want {
			t.Errorf("recorded %q, wanted %q: got %s, want %s", c.recorded, c.wanted, got, c.want)
		}
	}
}

func TestARestoreOfAHalfConvertedClusterNeedsConsent(t *testing.T) {
	t.Parallel()
	w := newRollout(t, "v1.31.4").madeByRKE1().World
	w.Record.FromRKE1, w.Request.Adopt = false, false
	if err := w.unadoptedHosts(); err == nil || !strings.Contains(err.Error(), "without a drain") {
		t.Errorf("got %v", err)
	}
	if w.Request.Adopt = true; w.unadoptedHosts() != nil {
		t.Errorf("with --adopt: %v", w.unadoptedHosts())
	}
	if w.Record.Etcd.Stage = record.Restoring; w.TakesOver() {
		t.Error("once it is committed, the takeover's checks can still stop it")
	}
}
