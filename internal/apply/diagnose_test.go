package apply

import (
	"context"
	"testing"

	"rke/internal/pure/machine"
)

func TestOnlyALearnerExcusesAControllersExits(t *testing.T) {
	const learner = `run.go:72] "command failed" err="unable to load configmap based request-header-client-ca-file: ` +
		`etcdserver: rpc not supported for learner"`
	for _, test := range []struct {
		name, log           string
		restarting, excused bool
	}{
		{machine.ControllerManager, learner, true, true},
		{machine.Scheduler, learner, true, true},
		{machine.ControllerManager, "Error: unknown flag: --no", true, false},
		{machine.ControllerManager, learner, false, false},
		{machine.Etcd, learner, true, false},
	} {
		now := machine.Instance{Container: machine.Container{Name: test.name}, Restarting: test.restarting}
		logs := func(context.Context, string, int) (string, error) { return test.log, nil }
		if got := waitsOutALearner(t.Context(), logs, now); got != test.excused {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}
