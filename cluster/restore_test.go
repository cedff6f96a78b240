package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/record"
)

func TestARestoreOfAHalfConvertedClusterNeedsConsent(t *testing.T) {
	s := &Rescue{Session: openRKE1Fixture(t)}
	s.world.Record.FromRKE1 = false
	if err := s.checkAdoption(UpOptions{}); err == nil || !strings.Contains(err.Error(), "without a drain") {
		t.Errorf("got %v", err)
	}
	if err := s.checkAdoption(UpOptions{Request: plan.Request{Adopt: true}}); err != nil {
		t.Errorf("with --adopt: %v", err)
	}
	s.world.Record.Etcd = record.Etcd{Stage: record.Restoring, Restore: &record.Restore{}}
	s.world.API.Known = true
	if err := s.agreeToTakeover(t.Context(), nil); err != nil {
		t.Errorf("once it is committed: %v", err)
	}
}

func TestARestoreKeepsTheHostsNewerState(t *testing.T) {
	s := &Rescue{Session: openRKE1Fixture(t), local: []byte("stale")}
	s.Paths.State = filepath.Join(t.TempDir(), "cluster.rkestate")
	if err := state.Write(s.Paths.State, s.local); err != nil {
		t.Fatal(err)
	}
	if err := s.keepOldState([]byte("newest")); err != nil {
		t.Fatal(err)
	}
	for suffix, want := range map[string]string{".before-restore-*": "stale", ".hosts-before-restore-*": "newest"} {
		kept := fromFixture(filepath.Glob(s.Paths.State + suffix))
		if len(kept) != 1 || string(fromFixture(os.ReadFile(kept[0]))) != want {
			t.Errorf("%s: %q do not hold %q", suffix, kept, want)
		}
	}
}
