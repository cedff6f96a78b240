package plan_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	loop "rke/internal/run"
	"rke/templates"
)

// inTurns is a Predictor that ends at most 50 steps between two decisions, as a real run's slots do.
type inTurns struct {
	loop.Predictor
	running   []plan.Step
	decisions int
}

func (e *inTurns) Start(_ context.Context, steps []plan.Step) {
	e.running = append(e.running, steps...)
}

func (e *inTurns) Wait(ctx context.Context, end func(plan.Outcome)) error {
	ending := min(len(e.running), 50)
	e.Predictor.Start(ctx, e.running[:ending])
	e.running, e.decisions = e.running[ending:], e.decisions+1
	return e.Predictor.Wait(ctx, end)
}

func withWorkers(count int) string {
	var text strings.Builder
	text.WriteString(twoNodes)
	for i := range count {
		fmt.Fprintf(&text, "- {address: 198.18.%d.%d, user: u, role: [worker]}\n", i/250, i%250+1)
	}
	return text.String()
}

// BenchmarkDecisions is the time that rke itself spends on a run over many hosts, whose steps take none.
func BenchmarkDecisions(b *testing.B) {
	const wide = "services: {kube-controller: {cluster_cidr: 10.64.0.0/12}"
	for _, hosts := range []int{100, 300, 1000} {
		measure := func(name, from, to string) {
			b.Run(fmt.Sprintf("%s/%d", name, hosts), func(b *testing.B) {
				for b.Loop() {
					b.StopTimer()
					w := builtFrom(b, from)
					setFile(b, w, to)
					bootBlankHosts(w)
					b.StartTimer()
					e := &inTurns{Predictor: loop.Predictor{World: w}}
					if err := loop.Loop(b.Context(), w, e); err != nil {
						b.Fatal(err)
					}
					b.ReportMetric(float64(e.decisions), "decisions")
				}
			})
		}
		all := withWorkers(hosts - 2)
		measure("join", twoNodes+wide+"}", all+wide+"}")
		measure("roll", all+wide+"}", all+wide+", kubelet: {extra_args: {v: 3}}}")
	}
}

// BenchmarkPreview is what the summary adds to a run that restarts every kubelet of 1,000 hosts.
func BenchmarkPreview(b *testing.B) {
	text := withWorkers(998)
	w := builtFrom(b, text)
	setFile(b, w, text+"services: {kubelet: {extra_args: {v: 3}}}\nupgrade_strategy: {max_unavailable_worker: 1}")
	for b.Loop() {
		if finished, refusal := loop.Preview(b.Context(), w.Copy()); !finished {
			b.Fatal(refusal)
		}
	}
}

func TestANewNodePullsOnlyWhatWillRunOnIt(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		dns   machine.Addon
		pulls bool
	}{
		"DNS has its pods": {},
		"DNS lacks a pod":  {machine.Addon{NotReady: "1 of 2 pods"}, true},
	} {
		w := builtFrom(t, twoNodes)
		setFile(t, w, withWorkers(1))
		bootBlankHosts(w)
		var pulled []string
		err := loop.Loop(t.Context(), w, &loop.Predictor{
			World: w,
			Before: func(step plan.Step) {
				if step.Kind == plan.Prefetch {
					pulled = step.Addons
				}
			},
			After: func(_ context.Context, step plan.Step) error {
				if step.Name == machine.Containerd {
					w.API.Addons = map[string]machine.Addon{templates.DNS: test.dns}
				}
				return nil
			},
		})
		if err != nil || !slices.Contains(pulled, templates.Network) || !slices.Contains(pulled, templates.Ingress) ||
			slices.Contains(pulled, templates.DNS) != test.pulls {
			t.Errorf("%s: pulled for %v, with error %v", name, pulled, err)
		}
	}
}

func TestKubeProxyIsRemovedWithinTheBudget(t *testing.T) {
	t.Parallel()
	text := withWorkers(2) + "network: {plugin: none}\n"
	w := builtFrom(t, text)
	setFile(t, w, text+"services: {kubeproxy: {enabled: false}}")
	var together []int
	err := loop.Loop(t.Context(), w, &loop.Predictor{World: w, Before: func(step plan.Step) {
		if step.Kind == plan.RemoveContainer {
			together = append(together, w.Run.Count(plan.RemoveContainer))
		}
	}})
	if err != nil || !slices.Equal(together, []int{1, 1, 1, 1}) {
		t.Errorf("removals under way: %v, with error %v", together, err)
	}
}
