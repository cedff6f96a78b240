package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

const kubelets = "^start n. kubelet"

// undoes takes an edit of the kubelet back, after a second try that must get no further.
func undoes(want string) func(*operator) {
	return func(o *operator) {
		if again := o.up(faults{}); again.done() {
			o.fail("a second run should fail too")
		} else {
			o.expect(again, "^start n[345] kubelet", "")
		}
		o.brokenNetwork, o.file.args["kubelet"] = false, ""
		o.expect(o.mustFinish(faults{}), kubelets, want)
	}
}

// breakOn ends a component on one host, for a cause that lies there.
func (o *operator) breakOn(host, component string) {
	h := o.server(host)
	h.cannotRun, h.containers[component].life = component, exited
}

func TestNodeBudgetSituations(t *testing.T) {
	t.Parallel()
	const pool = "n1:ecw n2:w n3:w n4:w"
	runSituations(t, []situation{
		{
			name: "a bad flag where no Node is Ready", cluster: pool,
			setUp: func(o *operator) { o.brokenNetwork, o.file.args["kubelet"] = true, brokenFlag+": 1" },
			watch: kubelets, want: "start n1 kubelet", says: "kubelet", then: undoes("start n1 kubelet"),
		},
		{
			name: "a setting that evicts every pod", cluster: pool, setUp: argument("kubelet", evictsAll),
			watch: kubelets, want: "start n1 kubelet", says: "DiskPressure",
			then: func(o *operator) {
				if o.open(faults{}).world.Health().Healthy {
					o.fail("status should fail on pressure")
				}
				undoes("start n1 kubelet")(o)
			},
		},
		{
			name: "pods do not come back", cluster: pool, setUp: argument("kubelet", admitsNone),
			watch: kubelets, want: "start n1 kubelet", says: "shop agent", then: undoes("start n1 kubelet"),
		},
		{
			name: "a wide budget still tries one node first", cluster: pool,
			setUp: func(o *operator) {
				o.file.strategy, o.file.args["kubelet"] = "max_unavailable_worker: 100%", evictsAll
			},
			watch: kubelets, want: "start n1 kubelet", says: "DiskPressure", then: undoes("start n1 kubelet"),
		},
		{
			name: "an edit is undone while another node is sick", cluster: pool, setUp: argument("kubelet", evictsAll),
			watch: kubelets, want: "start n1 kubelet", says: "DiskPressure",
			then: func(o *operator) {
				o.breakOn("n4", machine.Kubelet)
				o.file.args["kubelet"] = ""
				o.expect(o.up(faults{}), "^start n[123] kubelet", "start n1 kubelet")
			},
		},
		{
			name: "an upgrade goes on within the budget while a worker is down", cluster: pool,
			setUp: func(o *operator) {
				down("n4")(o)
				o.file.strategy, o.file.version = "max_unavailable_worker: 2", "v1.34.9"
			},
			watch: kubelets, want: "start n1 kubelet, start n2 kubelet, start n3 kubelet", says: "n4",
		},
		{
			name: "a worker that is down uses up the budget", cluster: pool,
			setUp: func(o *operator) { down("n4")(o); o.file.version = "v1.34.9" },
			watch: kubelets, says: "at most 1 may be out of service",
		},
		{
			name: "no core node is drained while another is down", cluster: three + " n4:w n5:w n6:w",
			setUp: func(o *operator) {
				down("n3")(o)
				o.file.strategy, o.file.args["kubelet"] = "max_unavailable_worker: 3, drain: true", "v: 3"
			},
			watch: "^drain", says: "go singly",
		},
		{
			name: "containerd's root moves", cluster: "n1:ecw n2:w",
			setUp: settings("services.containerd.root", "/data"),
			watch: "^(drain|stop-pods|uncordon)",
			want:  "drain n1, stop-pods n1, uncordon n1, drain n2, stop-pods n2, uncordon n2",
		},
		{
			name: "the worker role moves to new hosts", cluster: three, nodes: "n1:ec n2:ec n3:ec n4:w",
			watch: "^(drain|label n4)", want: "label n4, drain n1, drain n2, drain n3",
		},
		{
			name: "the worker role moves between old hosts", cluster: "n1:ecw n2:c", nodes: "n1:ec n2:cw",
			watch: "^(drain|label)", want: "label n2, drain n1, label n1",
		},
	})
}

func TestAnAPIServerIsMendedWhileAnotherIsSick(t *testing.T) {
	t.Parallel()
	o := withCluster(t, three)
	o.file.args["kube-api"] = "etcd-servers: 'https://typo.test:2379'"
	o.expect(o.up(faults{}), "^start n. kube-apiserver", "start n1 kube-apiserver")
	o.breakOn("n3", machine.APIServer)
	clear(o.file.args)
	if o.up(faults{}); !o.healthy(o.server("n1"), machine.APIServer) {
		o.fail("the undoing of the edit was held back")
	}
}

func TestAnAPIServerThatLackedMoreThanEtcdIsMendedInOneRun(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw")
	o.file.args["kube-api"] = unreadyFlag + ": 1ns"
	o.up(faults{})
	o.server("n1").containers[machine.Etcd].life = stopped
	o.file.args = map[string]string{"kubelet": "v: 3"}
	r := o.up(faults{})
	if !r.done() {
		o.fail("the run should end well, but says %q", r.problems)
	}
	o.expect(r, "^start n. (kube-apiserver|kubelet)", "start n1 kube-apiserver, start n1 kubelet")
}

func TestUndoingAnEditForgivesThePodsThatItEnded(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:w")
	forgives := func(r result) bool {
		return slices.ContainsFunc(r.changes, func(s plan.Step) bool { return s.Trial.Retried })
	}
	o.file.args["kubelet"] = "v: 3"
	if forgives(o.mustFinish(faults{})) {
		o.fail("a first trial should count every pod")
	}
	o.file.args["kubelet"] = evictsAll
	o.up(faults{})
	if o.file.args["kubelet"] = ""; !forgives(o.mustFinish(faults{})) {
		o.fail("a pod that was evicted can never come back, and should not be waited for")
	}
}

func TestSoakTimeHoldsEachNode(t *testing.T) {
	t.Parallel()
	o := withCluster(t, three)
	o.file.strategy, o.file.args["kubelet"], o.clockError = "soak_time: 10m", "v: 3", 20*time.Minute
	o.mustFinish(faults{})
	last := o.clock
	for _, name := range []string{"n3", "n2", "n1"} {
		started := o.server(name).containers[machine.Kubelet].startedAt
		if last.Sub(started) < 10*time.Minute {
			o.fail("%s had only %s", name, last.Sub(started))
		}
		last = started
	}
}

func TestOnlyWhatIsKnownToBeDownIsReplacedOutOfTurn(t *testing.T) {
	t.Parallel()
	everywhere := func(name string) []string { return []string{"n1 " + name, "n2 " + name, "n3 " + name} }
	for name, c := range map[string]struct {
		slow       []string
		clockError time.Duration
	}{
		"two members are slow":     {slow: everywhere(machine.Etcd)[1:]},
		"all members are slow":     {slow: everywhere(machine.Etcd)},
		"all API servers are slow": {slow: everywhere(machine.APIServer)},
		"all kubelets are slow":    {slow: everywhere(machine.Kubelet)},
		"the clock is behind":      {clockError: -48 * time.Hour},
		"the clock is far ahead":   {clockError: 11 * 365 * 24 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			o := withCluster(t, three)
			o.clockError = c.clockError
			o.expect(o.mustFinish(faults{Slow: c.slow}), anything, "")
			o.file.args = map[string]string{"etcd": "snapshot-count: 5", "kube-api": "v: 3", "kubelet": "v: 3"}
			o.expect(o.mustFinish(faults{Slow: c.slow, Seed: 1}), "^(remove-member|set-aside)", "")
		})
	}
}

func TestControllersRestartWithTheirAPIServer(t *testing.T) {
	t.Parallel()
	o := encrypted(t, three)
	o.rotateKey()
	o.checkControllersFollow()
}

func TestADrainThatCannotSucceedIsRefusedFirst(t *testing.T) {
	t.Parallel()
	for name, found := range map[string]machine.Occupants{
		"a budget": {Protected: []string{"shop/db-0"}}, "no controller": {Unmanaged: []string{"shop/db-0"}},
	} {
		t.Run(name, func(t *testing.T) {
			upgraded, adopted := withCluster(t, "n1:ecw n2:w"), withRKE1Cluster(t, "n1:ecw n2:w")
			upgraded.file.version, upgraded.file.strategy = "v1.34.9", "drain: true"
			for _, o := range []*operator{upgraded, adopted} {
				for _, l := range []faults{{}, {Slow: []string{"n1 kube-apiserver"}}, {Slow: []string{"n1 etcd"}}} {
					o.api.occupants["n2"], o.request.Adopt = found, true
					o.expectRefusal(o.dryRun(), "shop/db-0")
					o.expectRefusal(o.up(l), "shop/db-0")
				}
				o.api.occupants["n2"], o.request.Adopt = machine.Occupants{}, true
				o.mustFinish(faults{})
			}
		})
	}
}

func TestStatusShowsAHalfDoneUpgrade(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:w")
	o.file.version, o.limit = "v1.34.9", []string{"n1"}
	o.mustFinish(faults{})
	o.limit = nil
	if from := o.open(faults{}).world.Health().UpgradingFrom; from != firstVersion {
		o.fail("status says that it is upgrading from %q", from)
	}
}

func (o *operator) raiseAlarm(kind, host string) {
	alarm := machine.EtcdAlarm{MemberID: o.server(host).wal.member, Kind: kind}
	o.api.alarms = append(slices.Clone(o.api.alarms), alarm)
}

func outOfSpace(o *operator) {
	for _, n := range o.file.with('e') {
		o.server(n[:2]).databaseSize = usualQuota
	}
	o.raiseAlarm("NOSPACE", "n1")
}

func corrupt(o *operator) { o.raiseAlarm("CORRUPT", "n2") }

func TestAlarmSituations(t *testing.T) {
	t.Parallel()
	const cures = "^(clear-alarm|remove-member|promote)"
	runSituations(t, []situation{
		{
			name: "out of space, and a member is dead", cluster: three, nodes: "n1:ecw n2:ecw",
			setUp: func(o *operator) { outOfSpace(o); down("n3")(o) }, watch: cures, says: "rke etcd defrag",
			then: func(o *operator) {
				o.request.Goal = plan.GoalDefragment
				outcome := o.open(faults{}).converge()
				o.expectDone(outcome, "^(defragment|clear-alarm)",
					"defragment n2, defragment n1, clear-alarm n1 NOSPACE")
				o.request = plan.Request{}
				o.mustFinish(faults{})
			},
		},
		{
			name: "a larger quota", cluster: three,
			setUp: func(o *operator) { outOfSpace(o); o.file.args["etcd"] = "quota-backend-bytes: 8000000000" },
			watch: cures, want: "clear-alarm n1 NOSPACE",
		},
		{
			name: "an old checkout lacks the larger quota", cluster: three,
			setUp: func(o *operator) {
				o.file.args["etcd"] = "quota-backend-bytes: 8000000000"
				o.mustFinish(faults{})
				o.server("n3").databaseSize, o.file.args["etcd"] = 3<<30, ""
			},
			watch: anything, says: "quota-backend-bytes cannot go down",
			then: func(o *operator) {
				o.file.args["etcd"] = "quota-backend-bytes: 6000000000"
				o.mustFinish(faults{})
			},
		},
		{
			name: "an upgrade under a space alarm", cluster: three,
			setUp: func(o *operator) { outOfSpace(o); o.file.version = "v1.34.9" },
			watch: restarts + "|save", says: "NOSPACE",
		},
		{
			name: "the cluster's version has not followed", cluster: three,
			setUp: func(o *operator) { o.clusters[0].versionLags, o.file.version = true, "v1.34.9" },
			watch: "^start n. (etcd |kube)", says: "has not followed",
		},
		{
			name: "a corrupt member is rebuilt", cluster: three, setUp: corrupt,
			watch: anything, says: "--rebuild-etcd",
			then: func(o *operator) {
				o.request.RebuildEtcd = map[string]bool{"192.0.2.2": true}
				o.expect(o.mustFinish(faults{}), cures, "remove-member n2, clear-alarm CORRUPT, promote n2")
			},
		},
		{
			name: "a corrupt member loses the role", cluster: three, nodes: "n1:ecw n2:cw n3:ecw", setUp: corrupt,
			watch: cures, want: "remove-member n2, clear-alarm CORRUPT",
		},
		{
			name: "a corrupt member's host is replaced", cluster: three, nodes: "n1:ecw n3:ecw n4:ecw", setUp: corrupt,
			watch: "^(clear-alarm|remove-member)", want: "remove-member n2, clear-alarm CORRUPT",
		},
		{
			name: "a snapshot holds an alarm", cluster: three,
			setUp: func(o *operator) { corrupt(o); o.snapshot = o.site.clone(); o.beginRestore() },
			watch: "^clear-alarm", want: "clear-alarm CORRUPT",
		},
	})
}

func TestAHostThatDropsOutIsTriedAgain(t *testing.T) {
	t.Parallel()
	stride := 1
	if testing.Short() {
		stride = 13
	}
	for _, host := range []string{"n2", "n4"} {
		for at, struck := 1, true; struck; at += stride {
			o := withCluster(t, "n1:ec n2:ec n3:e n4:w")
			o.file.args = map[string]string{"etcd": "snapshot-count: 5", "kube-api": "v: 3", "kubelet": "v: 3"}
			o.mustFinish(faults{Seed: uint64(at), DownAt: at, DownHost: host, Returns: true})
			struck = strings.Contains(strings.Join(o.story, "\n"), "goes down")
		}
	}
}
