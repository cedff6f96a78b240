package cluster

import (
	"testing"

	"rke/internal/pure/machine"
)

func TestAPlanStopsAtPreflightOnlyBeforeAChange(t *testing.T) {
	s, faults := predictedCluster(t), Problems{"a fault"}
	var result Plan
	if err := s.predictRun(t.Context(), &result, false, faults); err != nil {
		t.Errorf("with nothing to change: %v", err)
	}
	delete(s.world.Hosts[1].Instances, machine.KubeProxy)
	if err := s.predictRun(t.Context(), &result, false, faults); err == nil || err.Error() != "a fault" || len(result.Changes) > 0 {
		t.Errorf("got %v after %v", err, result.Changes)
	}
}
