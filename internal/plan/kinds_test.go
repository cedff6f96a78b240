package plan

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// declaredKinds reads step.go, so that a constant cannot be left out of the table.
func declaredKinds(t *testing.T) (declared []Kind) {
	source, err := os.ReadFile("step.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`Kind = "(.*?)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, Kind(match[1]))
	}
	slices.Sort(declared)
	return declared
}

func TestEveryKindOfStepIsDescribedAndPredicted(t *testing.T) {
	t.Parallel()
	if declared := declaredKinds(t); !slices.Equal(declared, Kinds()) {
		t.Fatalf("step.go declares %q, and the table has %q", declared, Kinds())
	}
	built := newRollout(t, "v1.34.3")
	for _, kind := range Kinds() {
		w := built.withConfig(built.Config)
		w.pending, w.Record.Etcd.Restore = &pendingRestore{}, &record.Restore{HostPath: "/snapshot.db"}
		a := Action{Kind: kind, Host: "192.0.2.1", Name: machine.Kubelet}
		if kind == Save {
			a.Name = amendConfig
		}
		step := w.step(PhaseWorker, a, "")
		if sentence := w.Describe(step); sentence == "" || strings.ContainsAny(sentence, "{}") {
			t.Errorf("%s is described as %q", kind, sentence)
		}
		if failure := w.describeFailure(Failure{step, io.EOF}); !strings.HasSuffix(failure, "EOF") {
			t.Errorf("a failure of %s is described as %q", kind, failure)
		}
		if step.Lane() == (Lane{}) || step.TakesDown() != 0 && (step.Waits() || step.Local()) {
			t.Errorf("%s has no lane, or takes down what it cannot touch", kind)
		}
		if err := w.Predict(step); err != nil && !step.Optional() {
			t.Errorf("%s is predicted to end with %v", kind, err)
		}
	}
}
