package apply

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"rke/internal/client/state"
	"rke/internal/fleet"
	"rke/internal/plan"
)

func TestARestoreKeepsTheHostsNewerState(t *testing.T) {
	files := offline(t).Files
	path := files.World.Paths.State
	if err := errors.Join(state.Write(path, []byte("stale")), files.keepReplacedState([]byte("newest"))); err != nil {
		t.Fatal(err)
	}
	for suffix, want := range map[string]string{".before-restore-*": "stale", ".hosts-before-restore-*": "newest"} {
		kept, _ := filepath.Glob(path + suffix)
		if len(kept) != 1 {
			t.Fatalf("%s: got %q", suffix, kept)
		}
		if content, err := os.ReadFile(kept[0]); string(content) != want {
			t.Errorf("%s holds %q (%v), want %q", kept[0], content, err, want)
		}
	}
}

func TestTheStateFileStaysOnceTheLockIsLost(t *testing.T) {
	tools := offline(t)
	path := tools.World.Paths.State
	if err := state.Write(path, []byte("before")); err != nil {
		t.Fatal(err)
	}
	tools.Files.CheckLease = func() error { return fleet.ErrLockLost }
	for _, a := range []plan.Action{
		{Kind: plan.Save, Name: "settings"}, {Kind: plan.WriteLocal, Name: path}, {Kind: plan.DeleteLocal, Name: path},
	} {
		err := NewExecutor(tools).Do(t.Context(), plan.Step{Action: a})
		if !errors.Is(err, fleet.ErrLockLost) || string(tools.Files.ReadState()) != "before" {
			t.Errorf("%s: got %v", a.Kind, err)
		}
	}
}
