package plan_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

const (
	pair     = "n1:ecw n2:w"
	homeMade = "docker.io/library/home-made:1"
)

func adopting(t *testing.T) *operator {
	o := withRKE1Cluster(t, pair)
	o.request.Adopt = true
	return o
}

func setting(path, value string) func(*operator) {
	return func(o *operator) { o.file.settings = map[string]string{path: value} }
}

func volume(plugin string) func(*operator) {
	return func(o *operator) { o.needs.Volumes = []machine.Volume{{Name: "volume data", Plugin: plugin}} }
}

func occupying(found machine.Occupants) func(*operator) {
	return func(o *operator) { o.api.occupants["n2"] = found }
}

// withImage gives n2 an image of 4 GiB that only Docker has, and a store's disk of 100 GiB.
func withImage(ctr string, free int64) func(*operator) {
	return func(o *operator) {
		o.needs.Images = []string{homeMade}
		o.needs.Stock = map[string]machine.Stock{"192.0.2.2": {
			Images:     []machine.Image{{Name: homeMade, ID: "1", Bytes: 4 << 30, OnlyHere: true}},
			ImageBytes: 50 << 30, Ctr: ctr, Docker: "/usr/bin/docker",
		}}
		o.adjust = func(h *plan.Host) {
			h.Disk.System.FreeBytes, h.Disk.System.Store = 1<<40, machine.Space{Free: free << 30, Size: 100 << 30}
		}
	}
}

// unmeasured has Docker fail to say how much room its images take together.
func unmeasured(o *operator) {
	stock := o.needs.Stock["192.0.2.2"]
	stock.ImageBytes = 0
	o.needs.Stock["192.0.2.2"] = stock
}

// namedByItsCloud has RKE1's kubelet on n2 choose its own name.
func namedByItsCloud(o *operator) {
	o.adjust = func(h *plan.Host) {
		if kubelet := h.Instances[machine.Kubelet]; h.Node.Address == "192.0.2.2" && h.FromRKE1(machine.Kubelet) {
			kubelet.Args = slices.DeleteFunc(slices.Clone(kubelet.Args), func(arg string) bool {
				return strings.HasPrefix(arg, "--hostname-override")
			})
			h.Instances[machine.Kubelet] = kubelet
		}
	}
}

func TestATakeoverAfterWhichPodsWouldNotReturnChangesNothing(t *testing.T) {
	t.Parallel()
	cache := []string{"shop/cache-0", "shop/cache-1"}
	for want, spoil := range map[string][]func(*operator){
		"cattle-node-agent": {func(o *operator) { o.needs.RancherAgent = true }},
		"cannot tell":       {func(o *operator) { o.needs.Err = errors.New("timeout") }},
		"with nvidia": {func(o *operator) {
			o.adjust = func(h *plan.Host) { h.Engine.DefaultRuntime = "nvidia" }
		}},
		"no room for the pods' images in /var/lib/rke/containerd": {withImage("/usr/bin/ctr", 22)},
		"ctr and docker programs: " + homeMade:                    {withImage("", 50)},
		"volume_tools: true":                                      {volume(machine.PluginFlex)},

		"iscsiadm": {withImage("/usr/bin/ctr", 50), volume(machine.PluginISCSI)},
		"is the Node n2, and a takeover renames none": {setting("n2.hostname_override", "other")},
		"`hostname_override: n2`":                     {namedByItsCloud, setting("n2.hostname_override", "other")},
		"Keep the kubelet's root-dir":                 {argument("kubelet", "root-dir: /data/kubelet")},
		"they take 8.0 GiB":                           {withImage("/usr/bin/ctr", 22), unmeasured},
		"are never restarted: shop/cache-1": {
			occupying(machine.Occupants{WithLocalData: cache, Restartable: cache[:1]}),
		},
		"would restart together": {
			occupying(machine.Occupants{WithLocalData: cache, Restartable: cache, Crowded: cache}),
		},
	} {
		t.Run(want, func(t *testing.T) {
			o := adopting(t)
			for _, do := range spoil {
				do(o)
			}
			o.expectRefusal(o.dryRun(), want)
			o.expectRefusal(o.up(faults{Slow: []string{"n1 kube-apiserver"}}), want)
		})
	}
}

func TestATakeoverGoesAheadWhereThePodsWillReturn(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string][]func(*operator){
		"room enough":        {withImage("/usr/bin/ctr", 24)},
		"the cloud's name":   {namedByItsCloud},
		"tools for a driver": {volume(machine.PluginFlex), setting("services.kubelet.volume_tools", "true")},
	} {
		t.Run(name, func(t *testing.T) {
			o := adopting(t)
			for _, do := range prepare {
				do(o)
			}
			o.expectDone(o.up(faults{}), "^(carry-images|drain) .*n2", "carry-images n2, drain n2")
		})
	}
}

func TestATakeoverDeletesEmptyDirDataOnlyIfTheFileSaysSo(t *testing.T) {
	t.Parallel()
	for strategy, deletes := range map[string]bool{"": false, "node_drain_input: {delete_local_data: true}": true} {
		o, cache := adopting(t), []string{"shop/cache-0"}
		o.file.strategy, o.api.occupants["n2"] = strategy, machine.Occupants{WithLocalData: cache, Restartable: cache}
		changes := o.mustFinish(faults{}).changes
		drain := changes[slices.IndexFunc(changes, func(s plan.Step) bool { return s.Kind == plan.Drain })].Drain
		if drain.DeleteLocalData != deletes || drain.RestartInPlace == deletes {
			o.fail("with {%s} the drain is %+v", strategy, drain)
		}
	}
}

func TestPodsThatStayAreStoppedBeforeKubernetesWouldDeleteThem(t *testing.T) {
	t.Parallel()
	o := adopting(t)
	o.file.strategy = "node_drain_input: {timeout: 900}"
	changes := o.mustFinish(faults{}).changes
	removes := func(s plan.Step) bool { return s.Kind == plan.RemoveDockerPods }
	if grace := changes[slices.IndexFunc(changes, removes)].Grace; grace != 3*time.Minute {
		o.fail("the node may be without a kubelet for %s", grace)
	}
}

func TestATakeoverStopsAtANodeWhosePodsStayDownThoughItsLabelsChange(t *testing.T) {
	t.Parallel()
	o := adopting(t)
	setting("n1.labels", "{zone: a}")(o)
	argument("kubelet", "max-pods: 1")(o)
	outcome := o.up(faults{})
	if o.expect(outcome, "^drain", "drain n1"); !outcome.says("has not come back") {
		o.fail("the operator is not told why")
	}
}

func TestATakeoverUnderWayConvertsNoHostBesideRanchersAgent(t *testing.T) {
	t.Parallel()
	o := adopting(t)
	o.limit = []string{"n1"}
	o.mustFinish(faults{})
	o.limit, o.needs.RancherAgent = nil, true
	o.server("n1").stop(machine.Scheduler)
	outcome := o.up(faults{})
	if o.expect(outcome, "^(drain|start .*scheduler)", "start n1 kube-scheduler"); !outcome.says("cattle-node-agent") {
		o.fail("the operator is not told why")
	}
}

func TestAKilledTakeoverStillCarriesTheImages(t *testing.T) {
	t.Parallel()
	for at, finished := 1, false; !finished; at += 2 {
		o := adopting(t)
		finished = o.up(faults{CrashAt: at, Seed: uint64(at)}).done()
		o.request.Adopt = true
		if o.mustFinish(faults{}); !o.server("n1").carried || !o.server("n2").carried {
			o.fail("a host's images stayed in Docker")
		}
	}
}

func TestAnUpgradeKeepsEveryVolumeMountable(t *testing.T) {
	t.Parallel()
	for plugin, want := range map[string]string{
		machine.PluginRBD: "Ceph's CSI driver", machine.PluginCephFS: "Ceph's CSI driver",
		machine.PluginFlex: "volume_tools", machine.PluginDevice: "volume_tools",
	} {
		o := newOperator(t, pair)
		o.file.version = "v1.29.4"
		o.mustFinish(faults{})
		volume(plugin)(o)
		o.file.version = "v1.30.3"
		o.mustFinish(faults{})
		o.file.version = "v1.31.4"
		o.expectRefusal(o.up(faults{}), "volume data ("+plugin+")", want)
		if setting("services.kubelet.volume_tools", "true")(o); o.up(faults{}).done() != (want == "volume_tools") {
			o.fail("volume_tools does not decide rightly for %s", plugin)
		}
	}
}
