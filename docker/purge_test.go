package docker

import "testing"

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
	h.must(h.run(purgeScript("files", "/snapshots", "*")))
	h.must(h.run(purgeScript("files", "/log", "*audit*")))
	h.must(h.run(purgeScript("files", "/absent", "*")))
	h.expect(kept)
}
