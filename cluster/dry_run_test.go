package cluster

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/pure/preflight"
	"rke/internal/pure/record"
	"rke/internal/report"
	"rke/internal/tools/plantest"
)

// observedAs is a cluster that was seen to be as the world says. It has no way to any host.
func observedAs(t *testing.T, w *plan.World) *Observed {
	log, _ := plantest.Log()
	c := newCluster(w.Config, Options{Paths: w.Paths, Log: log, Version: "old"})
	t.Cleanup(c.Close)
	*c.world, w.Hosts[0].Etcd.Answers = *w, true
	if err := errors.Join(c.resolve(), state.Write(w.Paths.State, w.StateFile)); err != nil {
		t.Fatal(err)
	}
	return c.observed()
}

func actions(p *report.Plan) string {
	var list []string
	for _, change := range p.Changes {
		if !slices.Contains(list, change.Action) {
			list = append(list, change.Action)
		}
	}
	return strings.Join(list, " ")
}

func TestDryRunsListTheirStepsAndTouchNoFile(t *testing.T) {
	for name, test := range map[string]struct {
		dryRun func(*Observed) (*report.Plan, error)
		want   string
	}{
		"remove": {func(c *Observed) (*report.Plan, error) {
			return c.PlanRemove(t.Context(), plan.Request{})
		}, "snapshot clean delete-local"},
		"defrag": {func(c *Observed) (*report.Plan, error) { return c.PlanDefragment(t.Context()) }, "defragment"},
		"recover": {func(c *Observed) (*report.Plan, error) {
			c.world.Hosts[0].Etcd.Healthy = false
			return c.PlanRecover(t.Context(), anyDocker)
		}, "copy-data keep-data try-restore save write remove set-aside restore start"},
	} {
		t.Run(name, func(t *testing.T) {
			w := plantest.Built(t)
			c := observedAs(t, w)
			p, err := test.dryRun(c)
			if err != nil || len(p.Problems) > 0 || !strings.HasPrefix(actions(p), test.want) {
				t.Fatalf("got %v and %+v, want %q", err, p, test.want)
			}
			files, _ := os.ReadDir(filepath.Dir(w.Paths.State))
			if len(files) != 1 || !bytes.Equal(c.files.ReadState(), w.StateFile) || c.HasLock() {
				t.Errorf("the state file changed, the lock was taken, or there are more files: %v", files)
			}
		})
	}
}

var anyDocker = UpOptions{Preflight: preflight.Options{SkipDockerVersion: true}}

// planRestore is the dry run of restoring the data of the present record, once stage has changed the world.
func planRestore(t *testing.T, c *Observed, o UpOptions, stage func(*plan.World)) *report.Plan {
	t.Helper()
	p := report.NewPlan("snapshot-restore", c.world.ClusterRef())
	err := c.withRescue(o, func(r rescue) error {
		if err := r.data.PredictRecovery(); err != nil {
			return err
		}
		stage(c.world)
		return r.predict(t.Context(), p)
	})
	if err != nil || !c.world.Restored() {
		t.Fatalf("got %v and %+v", err, p)
	}
	return p
}

func TestTheDryRunOfARestoreEnds(t *testing.T) {
	t.Run("over a live cluster", func(t *testing.T) {
		p := planRestore(t, observedAs(t, plantest.Built(t)), anyDocker, func(*plan.World) {})
		if got := actions(p); !strings.HasPrefix(got, "try-restore snapshot save") {
			t.Errorf("got %q", got)
		}
	})
	t.Run("on blank hosts with no state file", func(t *testing.T) {
		p := planRestore(t, observedAs(t, plantest.Built(t)), anyDocker, func(w *plan.World) {
			for i, h := range plantest.Blank(t).Hosts {
				*w.Hosts[i] = *h
			}
			w.SetRecord(record.Record{}, nil)
		})
		if got := actions(p); !strings.HasPrefix(got, "pull try-restore save") || strings.Contains(got, "set-aside") {
			t.Errorf("got %q", got)
		}
	})
	t.Run("without a host that is gone", func(t *testing.T) {
		c := observedAs(t, plantest.Built(t))
		file := *c.file
		c.file, c.gone, file.Nodes = &file, file.Nodes[1:], file.Nodes[:1]
		planRestore(t, c, anyDocker, func(w *plan.World) {
			*w.Hosts[1] = plan.Host{Unreachable: "timed out", Contacted: true}
			if err := c.resolve(); err != nil {
				t.Fatal(err)
			}
		})
	})
	t.Run("over RKE1's kubelet, which is not drained", func(t *testing.T) {
		o := anyDocker
		o.Adopt = true
		p := planRestore(t, observedAs(t, plantest.Built(t)), o, func(w *plan.World) {
			h := w.Hosts[1]
			kubelet := h.Instances[machine.Kubelet]
			kubelet.Labels = map[string]string{machine.NameLabel: machine.Kubelet}
			h.Instances[machine.Kubelet], h.Instances[machine.Sidekick] = kubelet, machine.Instance{}
			w.Render(h)
		})
		if len(p.Takeover) > 0 || !strings.Contains(strings.Join(p.Warnings, "\n"), "without a drain") {
			t.Errorf("got %q and %q", p.Takeover, p.Warnings)
		}
	})
}

func TestPreflightDoesNotStopTheDryRunOfAResumedRestore(t *testing.T) {
	c := observedAs(t, plantest.Built(t))
	err := c.withRescue(anyDocker, func(r rescue) error {
		if err := errors.Join(r.data.PredictRecovery(), r.begin(t.Context())); err != nil {
			return err
		}
		return c.predict(t.Context(), report.NewPlan("recover", c.world.ClusterRef()), false, nil)
	})
	if err != nil {
		t.Fatal(err)
	}
	// Preflight refuses only hosts that are new to the record.
	recorded := c.world.Record.Config
	recorded.Nodes, c.world.Hosts[1].Engine.Version = recorded.Nodes[:1], "1.13.1"
	if c.Reports.Faults(preflight.Options{}) == nil {
		t.Fatal("preflight finds no fault")
	}
	p, err := c.PlanRecover(t.Context(), UpOptions{})
	if err != nil || len(p.Problems) > 0 || !c.world.Restored() {
		t.Errorf("got %v and %+v", err, p)
	}
}

func TestAnInterruptedRunSaysHowThingsStand(t *testing.T) {
	c := observedAs(t, plantest.Built(t))
	ctx, interrupt := context.WithCancel(t.Context())
	failure := errors.New("a step failed")
	if err := explainCutShort(ctx, c.fleet, failure, "kept"); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	interrupt()
	if err := explainCutShort(ctx, c.fleet, ctx.Err(), "kept"); !strings.Contains(err.Error(), "kept") {
		t.Errorf("got %v", err)
	}
}
