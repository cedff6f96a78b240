package plan_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

func settings(pairs ...string) func(*operator) { return func(o *operator) { o.file.set(pairs...) } }

// onEachHost sets a key of every node, to a value that may end in the host's number.
func (o *operator) onEachHost(key, value string) {
	for _, n := range o.file.nodes {
		o.file.set(n[:2]+"."+key, strings.Replace(value, "#", n[1:2], 1))
	}
}

func usePrivateAddresses(o *operator) { o.onEachHost("internal_address", "198.51.100.#") }

// readdress gives a host a new public address, in the file too. The old one leads nowhere.
func (o *operator) readdress(host string) {
	h := o.server(host)
	h.address = "203.0.113." + host[1:]
	o.file.set(host+".address", h.address)
	o.note("%s now has the address %s", host, h.address)
}

// keepsPodRanges fails the test if, after a change, a machine has another range.
func (o *operator) keepsPodRanges(change func()) {
	before := o.podRanges()
	if change(); !maps.Equal(before, o.podRanges()) {
		o.fail("the pod ranges went from %v to %v", before, o.podRanges())
	}
}

func TestAddressSituations(t *testing.T) {
	t.Parallel()
	const votes = "^(add-learner|remove-member|set-aside|move-member)"
	runSituations(t, []situation{
		{
			name: "internal_address is added to live members", cluster: three, setUp: usePrivateAddresses,
			// Each has a certificate for both addresses before any is called at its new one.
			watch: votes + "|^start n. etcd ",
			want: "start n2 etcd steady, start n3 etcd steady, start n1 etcd steady, move-member n1, move-member n3, " +
				"move-member n2, start n1 etcd steady, start n3 etcd steady, start n2 etcd steady",
			then: func(o *operator) {
				o.file.settings = nil
				o.expect(o.mustFinish(faults{}), "^(add-learner|remove-member|set-aside|drain)", "")
			},
		},
		{
			name: "flannel follows a new internal_address", cluster: "n1:ecw n2:w", setUp: usePrivateAddresses,
			watch: "^restart-network", want: "restart-network n1, restart-network n2",
		},
		{
			name: "a flannel that was edited by hand is left alone", cluster: "n1:ecw n2:w",
			setUp: func(o *operator) { usePrivateAddresses(o); o.flannelIsEdited = true }, watch: "^restart-network",
		},
		{
			name: "the only member gets a new address", cluster: "n1:ecw n2:w",
			setUp: func(o *operator) { o.readdress("n1") },
			watch: votes + "|^(delete-node|clean)", want: "move-member n1",
		},
		{
			name: "the only member boots at a new address", cluster: "n1:ecw n2:w",
			setUp: func(o *operator) { o.readdress("n1"); o.powerOn(o.server("n1")); o.wait() },
			watch: votes + "|^(delete-node|clean)", want: "move-member n1",
		},
		{
			name: "one member of three gets a new address", cluster: three,
			setUp: func(o *operator) { o.readdress("n2") }, watch: votes, want: "move-member n2",
		},
		{
			name: "internal_address is mistyped", cluster: three,
			setUp: settings("n2.internal_address", "198.51.100.22"),
			watch: votes + "|" + restarts, says: "198.51.100.22", then: correctsInternalAddress,
		},
		{
			name: "internal_address is a name that leads nowhere", cluster: three,
			setUp: settings("n2.internal_address", "typo.test"),
			watch: "^(add-learner|remove-member|set-aside)|apiserver", says: "cannot reach it",
			then: correctsInternalAddress,
		},
		{
			name: "--rebuild-etcd on a cloned member", cluster: three,
			setUp: func(o *operator) {
				o.server("n3").wal = o.server("n2").wal
				o.powerOn(o.server("n3"))
				o.wait()
			},
			watch: votes, says: "--rebuild-etcd n3",
			then: func(o *operator) {
				o.request.RebuildEtcd = map[string]bool{"192.0.2.3": true}
				o.expect(o.mustFinish(faults{}), votes, "remove-member n3, set-aside n3, add-learner n3")
			},
		},
	})
}

func correctsInternalAddress(o *operator) {
	if o.wait(); len(o.liveVoters(o.clusters[0])) != 3 {
		o.fail("a vote was lost")
	}
	o.file.set("n2.internal_address", "198.51.100.2")
	o.mustFinish(faults{})
}

func TestHostsWithoutNamesGetNewPublicAddresses(t *testing.T) {
	t.Parallel()
	o := newOperator(t, three+" n4:w")
	usePrivateAddresses(o)
	o.onEachHost("hostname_override", "")
	o.mustFinish(faults{})
	for _, n := range o.file.nodes {
		o.readdress(n[:2])
	}
	o.keepsPodRanges(func() {
		o.afterStep = func() {
			if len(o.api.nodes) > len(o.file.nodes) {
				o.fail("a machine is counted twice")
			}
		}
		o.expect(o.mustFinish(faults{Seed: 1}), "^(clean|delete-node|remove-member|set-aside)", "")
	})
	if left := o.record().Departed; len(left) > 0 {
		o.fail("these count as removed hosts: %v", left)
	}
}

func TestAReplacedHostBootsOnceMore(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		o := withCluster(t, "n1:ecw n2:w")
		o.server("n2").down, o.file.nodes = true, []string{"n1:ecw", "n3:w"}
		o.file.set("n3.hostname_override", "n2")
		o.mustFinish(faults{})
		o.bringBack(o.server("n2"))
		if o.wait(); o.api.nodes["n2"].Annotations[flannelAddress] != "192.0.2.2" {
			o.fail("the old host should have taken the Node's traffic")
		}
		if plan := strings.Join(o.dryRun().transcript, "\n"); !strings.Contains(plan, "Clean n2 (192.0.2.2)") {
			o.fail("the plan does not tell the two apart:\n%s", plan)
		}
		o.expect(o.mustFinish(faults{Seed: seed}), "^(drain|clean|delete-node|restart-network)",
			"clean n2, restart-network n3 n2")
	}
}

func TestRenameSituations(t *testing.T) {
	t.Parallel()
	const steps = "^(drain|stop-pods|rename-node|delete-node|uncordon)"
	runSituations(t, []situation{
		{
			name: "two workers are renamed", cluster: workers,
			setUp: settings("n2.hostname_override", "a", "n3.hostname_override", "b"), watch: steps,
			want: "drain n2, stop-pods n2, rename-node n2, uncordon n2 a, " +
				"drain n3, stop-pods n3, rename-node n3, uncordon n3 b",
		},
		{
			name: "volumes are tied to the name", cluster: workers,
			setUp: func(o *operator) {
				o.file.set("n2.hostname_override", "a")
				o.api.occupants["n2"] = machine.Occupants{Volumes: []string{"pv-1"}}
			},
			watch: anything, says: "pv-1",
		},
		{
			name: "a name is handed on", cluster: workers,
			setUp: settings("n2.hostname_override", "n3", "n3.hostname_override", "n9"),
			watch: "^(rename|delete)-node", want: "rename-node n3, rename-node n2",
		},
		{
			name: "a control plane host takes a worker's name", cluster: "n1:ecw n2:w",
			setUp: settings("n1.hostname_override", "n2", "n2.hostname_override", "n9"),
			watch: "^(rename|delete)-node", want: "rename-node n2, rename-node n1",
		},
		{
			name: "two hosts swap names", cluster: workers,
			setUp: settings("n2.hostname_override", "n3", "n3.hostname_override", "n2"),
			watch: steps + "|kubelet", says: "a free name first",
			then: func(o *operator) {
				o.keepsPodRanges(func() {
					o.file.set("n3.hostname_override", "spare")
					o.mustFinish(faults{})
					o.file.set("n3.hostname_override", "n2")
					o.mustFinish(faults{})
				})
			},
		},
	})
}

// A killed run is finished by the next, whether the edit stays or is taken back.
func TestAMoveOrARenameSurvivesAKill(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*operator){
		"a move":    usePrivateAddresses,
		"a rename":  settings("n2.hostname_override", "a"),
		"new roots": settings("services.containerd.root", "/data"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stride := 1
			if testing.Short() {
				stride = 11
			}
			for at, finished := 1, false; !finished; at += stride {
				o := withCluster(t, three)
				edit(o)
				finished = !o.up(faults{CrashAt: at, Seed: uint64(at)}).crashed
				if at%3 == 0 {
					o.file.settings = nil
				}
				rebuilds := func(s plan.Step) bool { return s.Kind == plan.RemoveMember || s.Kind == plan.SetAside }
				if slices.ContainsFunc(o.mustFinish(faults{Seed: uint64(at)}).changes, rebuilds) {
					o.fail("a member was rebuilt")
				}
			}
		})
	}
}
