package cluster

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/preflight"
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
			return c.PlanRecover(t.Context(), UpOptions{Preflight: preflight.Options{SkipDockerVersion: true}})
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
