package backup

import (
	"testing"

	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/tools/rke1test"
)

func TestASnapshotIsCheckedAgainstTheStateThatItHolds(t *testing.T) {
	rke1test.Clusters(t, func(t *testing.T, c rke1test.Cluster) {
		r, content, err := state.Load(config.PathsFor(c.ConfigPath()).State)
		if err != nil {
			t.Fatal(err)
		}
		s := &Store{World: &plan.World{Record: r, StateFile: content}}
		s.World.Record.Encryption.Config = "learnt from the hosts"
		if s.recordInFile().Encryption.Config != r.Encryption.Config {
			t.Error("the keys that are checked are not those in the zip")
		}
	})
}
