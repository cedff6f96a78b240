package cluster

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"rke/internal/config"
	"rke/internal/machine"
	"rke/internal/plan"
)

// A host is a word: what it holds, then who lists it, of the file (f) and the state (s).
func TestRemoveRefusesAnotherClustersState(t *testing.T) {
	for hosts, says := range map[string]string{
		"ours:fs ours:s":          "",
		"ours:f ours:s":           "",
		"ours:fs other:f":         "",
		"blank:fs other:f ours:s": "",
		"down:fs ours:s":          "",
		"blank:f blank:s":         "",
		"other:fs":                "get-state-file",
		"other:f ours:s":          "get-state-file",
		"other:fs blank:f ours:s": "get-state-file",
		"blank:f down:f ours:s":   "lists none of its hosts",
		"ours:s":                  "lists none of its hosts",
	} {
		w := &plan.World{}
		w.Record.Keys.ServiceAccount.Key, w.Record.Config = "a key", &config.Cluster{}
		for i, word := range strings.Fields(hosts) {
			holds, listers, _ := strings.Cut(word, ":")
			h := &plan.Host{Node: config.Node{Address: strconv.Itoa(i)}, Departed: !strings.Contains(listers, "f")}
			switch holds {
			case "ours":
				h.Disk.Files = map[string]machine.File{machine.OwnerFile: {}}
			case "other":
				h.Foreign = "another cluster's keys"
			case "down":
				h.Unreachable = "it is down"
			}
			if w.Hosts = append(w.Hosts, h); strings.Contains(listers, "s") {
				w.Record.Config.Nodes = append(w.Record.Config.Nodes, h.Node)
			}
		}
		err := (&Session{world: w}).wrongStateToRemove()
		if (err == nil) != (says == "") || err != nil && !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want %q", hosts, err, says)
		}
	}
}

func TestRemoveKeepsTheStateOnceTheLockIsLost(t *testing.T) {
	s := predictedCluster(t)
	s.world.Hosts, s.lock = nil, &lock{}
	s.lock.held, s.lock.release = context.WithCancelCause(t.Context())
	if err := os.WriteFile(s.Paths.State, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s.lock.release(errors.New("the lock was lost"))
	err := s.Remove(t.Context())
	if _, missing := os.Stat(s.Paths.State); err == nil || !strings.Contains(err.Error(), "the lock was lost") || missing != nil {
		t.Errorf("got %v, and for the state file %v", err, missing)
	}
}
