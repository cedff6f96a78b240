package snapshot

import (
	"archive/zip"
	"testing"
)

func TestALabelledZipIsStillAZip(t *testing.T) {
	path := writeFile(t, packed(t, withChecksum(database(t, manyWrites(1)...)), []byte("{}")))
	if hasLabel(path, "ours") {
		t.Fatal("it has a label from the start")
	}
	must(t, AddLabel(path, "ours"))
	if !hasLabel(path, "ours") || hasLabel(path, "theirs") {
		t.Error("the label does not tell lineages apart")
	}
	reader, err := zip.OpenReader(path)
	must(t, err)
	defer func() { _ = reader.Close() }()
	if reader.Comment != Label("ours") || string(unpacked(t, path).State) != "{}" {
		t.Errorf("the comment is %q, or the state is lost", reader.Comment)
	}
	wantError(t, AddLabel(path, "theirs"), "not a zip without a comment")
}

func TestAHostKeepsRoomForEtcd(t *testing.T) {
	must(t, CheckHostSpace(10<<20, 266<<20))
	wantError(t, CheckHostSpace(10<<20, 265<<20), "needs 10 MiB in /opt/rke/etcd-snapshots, which has 265 MiB free")
}
