package cluster

import (
	"errors"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/report"
	"rke/internal/run"
	"rke/internal/tools/plantest"
)

// edited is a built cluster whose file has changed, and its log.
func edited(t *testing.T, edit func(*Observed)) (*Observed, *strings.Builder) {
	w := plantest.Blank(t)
	older := *w.Config
	older.KubernetesVersion = "v1.34.9"
	if err := errors.Join(w.Resolve(older), run.Loop(t.Context(), w, &run.Predictor{World: w})); err != nil {
		t.Fatal(err)
	}
	w.Run.Forget()
	c := observedAs(t, w)
	log, said := plantest.Log()
	file := *c.file
	c.Log, c.file, c.world.Journal = log, &file, plan.Journal{}
	edit(c)
	if err := c.resolve(); err != nil {
		t.Fatal(err)
	}
	return c, said
}

func dropWorker(c *Observed) { c.file.Nodes = c.file.Nodes[:1] }

func TestUpBeginsWithItsSummary(t *testing.T) {
	c, said := edited(t, dropWorker)
	if err := c.preview(t.Context(), false); err != nil || !strings.Contains(said.String(), "[summary] Erased: n2") {
		t.Errorf("got %v and %s", err, said)
	}
	if !c.world.Journal.Empty() || c.world.Host("192.0.2.2").Blank() {
		t.Error("the dry run changed the world of the real one")
	}

	c, _ = edited(t, dropWorker)
	p, out := report.NewPlan("up", c.world.ClusterRef()), &strings.Builder{}
	if err := errors.Join(c.predict(t.Context(), p, false, nil), p.Print(out, false)); err != nil ||
		!strings.HasPrefix(out.String(), "Summary:\n  Erased: n2") {
		t.Errorf("got %v and %s", err, out)
	}
}

func TestUpRefusesAtOnceWhatItsPlanDoesNotName(t *testing.T) {
	c, _ := edited(t, dropWorker)
	drain := []plan.Effect{{Kind: plan.Drains, Address: "192.0.2.2"}}
	c.world.Request.Reviewed = plan.NewReviewed("plan.json", c.world.ClusterRef(), drain)
	err := c.preview(t.Context(), false)
	if err == nil || !strings.Contains(err.Error(), "Erased: n2") || strings.Contains(err.Error(), "Drained") {
		t.Errorf("got %v", err)
	}
}

func TestEveryStepOfAStepThroughIsForeseen(t *testing.T) {
	for allowed, want := range map[string]string{"< 1.36.0-0": "--ignore-helm-kube-version", "< 1.37.0-0": ""} {
		c, said := edited(t, func(c *Observed) {
			c.file.KubernetesVersion, c.heldVersion = "v1.36.3", "v1.35.6"
			c.world.Helm.Releases = []machine.HelmRelease{{Name: "a/b", KubeVersion: allowed}}
		})
		err := c.preview(t.Context(), true)
		if want == "" && (err != nil || !strings.Contains(said.String(), "Upgraded to: v1.35.6, v1.36.3")) ||
			want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v and %s", allowed, err, said)
		}
	}
}
