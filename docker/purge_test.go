package docker

import (
	"os/exec"
	"testing"

	"rke/internal/pure/machine"
)

func TestPurgingSparesAMembersDataAndOthersFiles(t *testing.T) {
	kept := map[string]string{
		"data/member/snap/db": "live", "wal/0.wal": "live", "snapshots/notes/todo": "theirs", "log/other.log": "theirs",
	}
	files := map[string]string{
		"data/set-aside-1/snap/db": "old", "wal.set-aside-1/0.wal": "old", "wal/set-aside-2/0.wal": "old",
		"snapshots/a b.zip": "old", "snapshots/.rke-tmp.x": "old", "log/audit-log.json": "old",
	}
	for name, content := range kept {
		files[name] = content
	}
	h := newHost(t, files)
	h.must(h.run(purgeScript("set-aside", "/data", "/wal")))
	h.must(h.run(purgeScript("snapshots", "/snapshots")))
	h.must(h.run(purgeScript("audit-log", "/log")))
	h.must(h.run(purgeScript("snapshots", "/absent")))
	h.expect(kept)
}

func TestOnlyWhatAHandoverMovesIsErased(t *testing.T) {
	files, kept := map[string]string{"s/.rke-unverified-1.zip": "unfinished"}, map[string]string{}
	for name, ours := range map[string]bool{
		"a.zip": true, "a.rkestate": true, "2020-01-01T00:00:00Z_etcd": true, "rke_etcd_snapshot_1": true,
		"pki.bundle.tar.gz": true, "orders.sql": false, "home.tar.gz": false, "README": false, ".hidden.zip": false,
	} {
		if files["s/"+name] = name; !ours {
			kept["s/"+name] = name
		}
		if IsSnapshotFile(name) != ours {
			t.Errorf("%s counts as a snapshot's file: %v", name, !ours)
		}
	}
	h := newHost(t, files)
	h.must(h.run(purgeScript("snapshots", "/s")))
	h.expect(kept)
}

func TestASurveyFindsNoRemainsAfterAPurge(t *testing.T) {
	if _, err := exec.LookPath("ip"); err != nil || myUID != 0 {
		t.Skip("the survey needs root and the ip program")
	}
	h := newHost(t, map[string]string{
		"var/lib/etcd/set-aside-1/snap/db": "old", "opt/rke/etcd-snapshots/a.zip": "old",
		"opt/rke/etcd-snapshots/archive/b.zip": "theirs", "opt/rke/etcd-snapshots/b.zip": "-> archive/b.zip",
	})
	const wal = "/var/lib/etcd/member/wal"
	expect := func(want machine.Remains) {
		t.Helper()
		s, reader, err := surveyScript(machine.Survey{WALDirs: []string{wal}})
		h.must(err)
		if h.must(h.run(s)); reader.result().Remains != want {
			t.Fatalf("found %+v, want %+v", reader.result().Remains, want)
		}
	}
	expect(machine.Remains{Snapshots: true, SetAside: true})
	h.must(h.run(purgeScript("set-aside", "/var/lib/etcd", wal)))
	h.must(h.run(purgeScript("snapshots", machine.SnapshotDir)))
	expect(machine.Remains{})
}
