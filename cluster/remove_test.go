package cluster

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"rke/internal/plan"
)

func TestRemoveKeepsTheStateOnceTheLockIsLost(t *testing.T) {
	s := predictedCluster(t)
	s.world.Hosts, s.lock = nil, &lock{}
	s.lock.held, s.lock.release = context.WithCancelCause(t.Context())
	if err := os.WriteFile(s.Paths.State, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s.lock.release(errors.New("the lock was lost"))
	err := s.erase(t.Context(), plan.Removal{}, RemoveOptions{SkipSnapshot: true})
	if _, missing := os.Stat(s.Paths.State); err == nil || !strings.Contains(err.Error(), "the lock was lost") || missing != nil {
		t.Errorf("got %v, and for the state file %v", err, missing)
	}
}
