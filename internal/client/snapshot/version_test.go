package snapshot

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"rke/internal/client/etcd/etcdtest"
)

func TestKubeletVersion(t *testing.T) {
	node := func(name, version string) write {
		var object corev1.Node
		object.Status.NodeInfo.KubeletVersion = version
		raw, err := object.Marshal()
		must(t, err)
		stored, err := (&runtime.Unknown{Raw: raw}).Marshal()
		must(t, err)
		return write{"/registry/minions/" + name, "k8s\x00" + string(stored)}
	}
	s := &Snapshot{DB: filepath.Join(t.TempDir(), "db")}
	appendWrites(t, s.DB, []write{
		node("old", "v1.32.3"), node("new", "v1.33.4"), node("deleted", "v1.34.3"), {"/registry/minions/deleted", ""},
		{"/registry/minions/encrypted", "k8s:enc:aescbc:v1:key:..."},
	})
	if v, found, err := s.KubeletVersion(""); v.String() != "v1.33.4" || !found || err != nil {
		t.Errorf("KubeletVersion = %s, %v, %v; want v1.33.4", v, found, err)
	}
	if _, found, err := s.KubeletVersion("/other"); found || err != nil {
		t.Errorf("under another prefix: found %v, error %v", found, err)
	}
}

func TestOnlyTheClustersOwnSafetySnapshotsArePruned(t *testing.T) {
	now := time.Now()
	for name, want := range map[string]bool{
		SafetyName(now, "ours"): true, SafetyName(now, "theirs"): false, TakeoverName(now): false,
		SafetyName(now, "ours") + "_keep": false, "rke_before_change_mine": false,
	} {
		if IsSafety(name, "ours") != want {
			t.Errorf("IsSafety(%q) is not %v", name, want)
		}
	}
}

func TestTheDatabaseOfARestoredClusterIsSound(t *testing.T) {
	etcdtest.EachVersion(t, func(t *testing.T, program string) {
		etcdutl, dir := filepath.Join(filepath.Dir(program), "etcdutl"), t.TempDir()
		if _, err := os.Stat(etcdutl); err != nil {
			t.Skip("skipped: this etcd comes without etcdutl")
		}
		db, data := filepath.Join(dir, "db"), filepath.Join(dir, "data")
		appendWrites(t, db, []write{{"/registry/a", "1"}})
		restore := exec.Command(etcdutl, "snapshot", "restore", db, "--data-dir", data,
			"--skip-hash-check", "--bump-revision=1000", "--mark-compacted")
		if out, err := restore.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		if s := unpacked(t, filepath.Join(data, "member/snap/db")); s.Revision != 1002 {
			t.Errorf("its revision is %d, want 1002", s.Revision)
		}
	})
}
