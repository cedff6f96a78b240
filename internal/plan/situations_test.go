package plan_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

const (
	three   = "n1:ecw n2:ecw n3:ecw"
	workers = "n1:ec n2:w n3:w n4:w n5:w"

	membership = "^(add-learner|promote|remove-member|set-aside|snapshot|move-leader)"
	restarts   = "^(start|remove|drain|clean)"
	anything   = "."
)

type situation struct {
	name, cluster string
	// nodes, if set, is the new list in cluster.yml.
	nodes string
	setUp func(*operator)
	// The changes that match watch are exactly want, in this order.
	watch, want string
	// says is part of the message of a run that fails.
	says string
	then func(*operator)
}

func TestMembershipSituations(t *testing.T) {
	t.Parallel()
	runSituations(t, []situation{
		{name: "nothing to do", cluster: three, watch: anything},
		{
			name: "hosts out of reach are not a lost quorum", cluster: workers, setUp: down("n1"), watch: anything,
			says: "no etcd or control plane host can be reached",
		},
		{name: "reordered", cluster: three, nodes: "n3:ecw n1:ecw n2:ecw", watch: anything},
		{
			name: "a new worker restarts nothing elsewhere", cluster: three, nodes: three + " n4:w",
			watch: restarts + " n[123]",
		},
		{
			name: "a worker joins while another is down", cluster: workers, nodes: workers + " n6:w", setUp: down("n2"),
			watch: "start n. kubelet", want: "start n6 kubelet", says: "n2 (192.0.2.2) is down and was not evicted",
		},
		{
			name: "a worker is deleted", cluster: workers, nodes: "n1:ec n2:w n3:w n4:w",
			watch: restarts + "|delete-node", want: "drain n5, clean n5, delete-node n5",
		},
		{
			name: "a deleted host outside --limit is left for later", cluster: "n1:ecw n2:c n3:w", nodes: "n1:ecw",
			setUp: func(o *operator) { o.limit = []string{"n1"} }, watch: "n[23]",
			then: func(o *operator) {
				o.limit = nil
				o.expect(o.mustFinish(faults{}), "(drain|clean|delete-node) n2", "drain n2, clean n2, delete-node n2")
			},
		},
		{
			name: "the first node is wiped", cluster: three, setUp: func(o *operator) { o.server("n1").wipe() },
			watch: membership + "|" + restarts + " n[23]", want: "remove-member n1, add-learner n1, promote n1",
		},
		{
			name: "the leader runs on a deleted directory", cluster: three,
			setUp: func(o *operator) { o.server("n1").wal = nil },
			watch: membership,
			want:  "snapshot, move-leader n2, remove-member n1, set-aside n1, add-learner n1, promote n1",
		},
		{
			name: "the only member runs on a deleted directory", cluster: "n1:ecw",
			setUp: func(o *operator) { o.server("n1").wal = nil },
			watch: membership + "|" + restarts, says: "Take a snapshot now",
		},
		{
			name: "the one member that stays runs on a deleted directory", cluster: three, nodes: "n1:cw n3:ecw",
			setUp: func(o *operator) { o.server("n3").wal = nil },
			watch: "^(promote|remove-member)", want: "remove-member n3, promote n3, remove-member n2, remove-member n1",
		},
		{
			name: "a member lost its containers but not its data", cluster: three,
			setUp: func(o *operator) { clear(o.server("n2").containers) },
			watch: membership + "|etcd ", want: "start n2 etcd steady",
		},
		{
			name: "a listed host is down", cluster: three, nodes: three + " n4:e", setUp: down("n1"),
			watch: membership, says: "n1 (192.0.2.1) is down and was not evicted",
		},
		{
			name: "a dead host is swapped, and comes back", cluster: three, nodes: "n2:ecw n3:ecw n4:ecw",
			setUp: down("n1"),
			watch: membership, want: "snapshot, remove-member n1, add-learner n4, promote n4",
			then: func(o *operator) {
				o.bringBack(o.server("n1"))
				o.expect(o.mustFinish(faults{}), membership+"|clean ", "set-aside n1, clean n1")
			},
		},
		{
			name: "one to three", cluster: "n1:ecw", nodes: "n1:ecw n2:e n3:e",
			watch: membership + "|etcd ",
			want: "add-learner n2, start n2 etcd joiner, start n2 etcd steady, promote n2, " +
				"add-learner n3, start n3 etcd joiner, start n3 etcd steady, promote n3",
		},
		{
			name: "one does not stop at two", cluster: "n1:ecw", nodes: "n1:ecw n2:e n3:e", setUp: down("n3"),
			watch: membership, says: "could not grow",
		},
		{
			name: "three to one", cluster: three, nodes: "n1:w n2:w n3:ecw",
			watch: membership,
			want:  "snapshot, remove-member n2, set-aside n2, move-leader n3, remove-member n1, set-aside n1",
		},
		{
			name: "all are replaced", cluster: three, nodes: "n4:ecw n5:ecw n6:ecw",
			watch: "^(promote|remove-member)",
			want:  "promote n4, promote n5, promote n6, remove-member n2, remove-member n3, remove-member n1",
		},
		{
			name: "five are replaced within seven", cluster: "n1:e n2:e n3:e n4:ec n5:ecw",
			nodes: "n4:ec n5:ecw n6:e n7:e n8:e",
			watch: "^(promote|remove-member)",
			want:  "promote n6, promote n7, remove-member n2, promote n8, remove-member n3, remove-member n1",
		},
		{
			name: "a member is deleted and the version raised in one edit", cluster: three,
			nodes: "n1:ecw n2:ecw n4:ecw", setUp: version("v1.34.9"),
			watch: "^(promote|remove-member)", want: "promote n4, remove-member n3",
		},
		{
			name: "a member is named for a rebuild", cluster: three,
			setUp: func(o *operator) { o.request.RebuildEtcd = map[string]bool{"192.0.2.2": true} },
			watch: membership, want: "snapshot, remove-member n2, set-aside n2, add-learner n2, promote n2",
		},
		{
			name: "two of three are wiped", cluster: three, nodes: three + " n4:w",
			setUp: func(o *operator) { o.server("n1").wipe(); o.server("n2").wipe() }, watch: anything,
			says: "has lost its quorum",
		},
		{
			name: "two of three crash", cluster: three,
			setUp: func(o *operator) { o.breakOn("n2", machine.Etcd); o.breakOn("n3", machine.Etcd) },
			watch: membership, says: "has lost its quorum: etcd exits with code 2. " + plan.UsualCure,
		},
		{
			name: "one crashes and one is down", cluster: three,
			setUp: func(o *operator) { o.breakOn("n2", machine.Etcd); down("n3")(o) },
			watch: membership, says: "has lost its quorum: n3 (192.0.2.3): unreachable",
		},
		{
			name: "every disk is empty", cluster: "n1:ecw", setUp: func(o *operator) { o.server("n1").wipe() },
			watch: anything, says: "has lost its quorum",
		},
		{
			name: "the state file is lost", cluster: three, setUp: func(o *operator) { o.state = nil }, watch: anything,
			says: "get-state-file",
		},
		{
			name: "a new host holds another cluster's data", cluster: three, nodes: three + " n4:e",
			setUp: func(o *operator) { o.found(o.server("n4"), "another", peerURLAt("192.0.2.4")) },
			watch: "n4", says: "--clean-host n4",
		},
		{
			name: "a restore stops all, and grows from one", cluster: three, setUp: (*operator).beginRestore,
			watch: "^(restore|promote|remove n1 kube(let|-apiserver)|save etcd)",
			want:  "remove n1 kube-apiserver, remove n1 kubelet, restore n1, save etcd-formed, promote n2, promote n3",
		},
	})
}

func TestRolloutSituations(t *testing.T) {
	t.Parallel()
	runSituations(t, []situation{
		{
			name: "etcd rolls followers first", cluster: three, setUp: argument("etcd", "snapshot-count: 5"),
			watch: membership + "|" + restarts,
			want:  "snapshot, start n2 etcd steady, start n3 etcd steady, move-leader n2, start n1 etcd steady",
		},
		{
			name: "a bad etcd flag stops at one member", cluster: three, setUp: argument("etcd", brokenFlag+": x"),
			watch: restarts, want: "start n2 etcd steady", says: "n2 etcd",
		},
		{
			name: "a bad API server flag stops at one host, and is undone", cluster: three,
			setUp: argument("kube-api", brokenFlag+": x"),
			watch: restarts, want: "start n1 kube-apiserver", says: "n1 kube-apiserver",
			then: func(o *operator) {
				o.expect(o.up(faults{}), restarts+" n[23]", "")
				clear(o.file.args)
				o.expect(o.mustFinish(faults{}), restarts, "start n1 kube-apiserver, start n1 kube-controller-manager")
			},
		},
		{
			name: "API servers that only lacked etcd still roll singly", cluster: three,
			setUp: func(o *operator) {
				argument("kube-api", brokenFlag+": x")(o)
				o.server("n1").stopEtcd(false)
				o.server("n2").stopEtcd(false)
			},
			watch: "start n. kube-apiserver", want: "start n1 kube-apiserver", says: "n1 kube-apiserver",
		},
		{
			name: "a bad kubelet flag stops at one host", cluster: workers,
			setUp: argument("kubelet", brokenFlag+": x"),
			watch: restarts, want: "start n1 kubelet", says: "n1 kubelet",
		},
		{
			name: "the last reachable API server is spared", cluster: "n1:e n2:c n3:cw",
			setUp: func(o *operator) { argument("kube-api", "v: 3")(o); down("n2")(o) }, watch: restarts,
			says: "no other is reachable",
		},
		{
			name: "an operator's cordon stays", cluster: workers,
			setUp: func(o *operator) {
				argument("kubelet", "v: 3")(o)
				o.file.strategy = "drain: true"
				n := o.api.nodes["n3"]
				n.Cordoned = true
				o.api.nodes["n3"] = n
			},
			watch: "cordon", want: "uncordon n1, uncordon n2, uncordon n4, uncordon n5",
		},
		{
			name: "an upgrade goes etcd, servers, kubelets, add-ons", cluster: "n1:w n2:c n3:e",
			setUp: version("v1.34.9"),
			watch: "snapshot$|v2store|etcd steady|start n. (kube-apiserver|kubelet)|apply dns",
			want: "snapshot, check-v2store n3, start n3 etcd steady, start n2 kube-apiserver, start n2 kubelet, " +
				"start n3 kubelet, start n1 kubelet, apply dns",
		},
		{
			name: "no minor is skipped", cluster: three, setUp: version("v1.35.6"), watch: anything,
			says: "one minor version at a time",
		},
		{
			name: "no minor goes back", cluster: three, setUp: version("v1.32.13"), watch: anything,
			says: "cannot go back",
		},
		{
			name: "no upgrade begins without a control plane host", cluster: three,
			setUp: func(o *operator) { version("v1.34.9")(o); down("n2")(o) }, watch: restarts + "|^save",
			says: "was not begun",
		},
		{
			name: "--limit changes no other host", cluster: workers,
			setUp: func(o *operator) { argument("kubelet", "v: 3")(o); o.limit = []string{"n4"} }, watch: restarts,
			want: "start n4 kubelet",
		},
	})
}

func TestRolloutsKeepToTheirBudget(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		cluster, service, component, strategy string
		most                                  int
	}{
		{three, "etcd", machine.Etcd, "", 1},
		{three, "kube-api", machine.APIServer, "", 1},
		{"n1:ecw n2:c n3:c n4:c n5:c", "kube-api", machine.APIServer, `max_unavailable_controlplane: "2"`, 2},
		{three, "kubelet", machine.Kubelet, `max_unavailable_worker: "3"`, 1},
		{workers, "kubelet", machine.Kubelet, "", 1},
		{workers, "kubelet", machine.Kubelet, "max_unavailable_worker: 50%", 2},
		{workers, "kubelet", machine.Kubelet, `max_unavailable_worker: "3", drain: true`, 3},
	} {
		t.Run(c.component+" "+c.strategy, func(t *testing.T) {
			most := 0
			for seed := range uint64(6) {
				o := withCluster(t, c.cluster)
				o.file.strategy, o.file.args[c.service] = c.strategy, "version: false" // which every program has
				o.afterStep = func() {
					out := slices.DeleteFunc(slices.Clone(o.servers), func(h *server) bool {
						inService := o.healthy(h, c.component) && !o.api.nodes[h.name].Cordoned
						return h.containers[c.component] == nil || inService
					})
					most = max(most, len(out))
				}
				o.mustFinish(faults{Seed: seed})
			}
			if most != c.most {
				t.Errorf("up to %d were out of service at once, want %d", most, c.most)
			}
		})
	}
}

// TestEveryStepSurvivesACrash kills a run at each of its steps in turn.
func TestEveryStepSurvivesACrash(t *testing.T) {
	t.Parallel()
	wiped := withCluster(t, "n1:ec n2:e n3:ew")
	wiped.server("n1").wipe()
	replaced := withCluster(t, "n1:ecw")
	replaced.file.nodes = []string{"n2:ecw"}
	for name, start := range map[string]*operator{
		"a first install": newOperator(t, "n1:ecw"), "a repair": wiped, "a replacement": replaced,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for step, crashed := 1, true; crashed; step++ {
				o := start.clone()
				o.t = t
				crashed = o.up(faults{Seed: uint64(step), CrashAt: step}).crashed
				o.mustFinish(faults{Seed: uint64(step)})
			}
		})
	}
}

func TestSeedThatWasDeletedWhileFoundingIsAbandoned(t *testing.T) {
	t.Parallel()
	o := newOperator(t, three)
	for step := 1; o.server("n1").wal == nil; step++ {
		o = newOperator(t, three)
		o.up(faults{CrashAt: step})
	}
	o.file.nodes = []string{"n2:ecw"}
	o.expect(o.mustFinish(faults{}), "set-aside|founder|etcd-no-seed",
		"set-aside n1, save etcd-no-seed, start n2 etcd founder")
}

func TestAPIServersStartBeforeANewEtcdGrows(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		o := newOperator(t, "n1:ecw n2:e n3:e")
		o.expect(o.mustFinish(faults{Seed: seed}), "start n1 kube-apiserver|add-learner",
			"start n1 kube-apiserver, add-learner n2, add-learner n3")
	}
}

func TestRunEndsWhenAStepMakesNoProgress(t *testing.T) {
	t.Parallel()
	w := withCluster(t, "n1:ecw").open(faults{}).world
	step := plan.Step{Action: plan.Action{Kind: plan.LinkLogs, Host: "192.0.2.1"}}
	for range 100 {
		if err := w.Begin(step); err != nil {
			return
		}
		w.End(step, nil)
	}
	t.Error("a step was done 100 times")
}

func runSituations(t *testing.T, situations []situation) {
	for _, s := range situations {
		t.Run(s.name, func(t *testing.T) {
			o := withCluster(t, s.cluster)
			if s.nodes != "" {
				o.file.nodes = strings.Fields(s.nodes)
			}
			if s.setUp != nil {
				s.setUp(o)
			}
			outcome := o.up(faults{})
			if outcome.done() != (s.says == "") || !outcome.says(s.says) {
				o.fail("the run should say %q", s.says)
			}
			if o.expect(outcome, s.watch, s.want); s.then != nil {
				s.then(o)
			}
		})
	}
}

func (o *operator) expect(outcome result, watch, want string) {
	pattern := regexp.MustCompile(watch)
	unwatched := func(name string) bool { return !pattern.MatchString(name) }
	got := strings.Join(slices.DeleteFunc(o.names(outcome), unwatched), ", ")
	if got != want {
		o.fail("got  %s\nwant %s", got, want)
	}
}

func down(name string) func(*operator) { return func(o *operator) { o.server(name).down = true } }

func version(v string) func(*operator) { return func(o *operator) { o.file.version = v } }

func argument(service, flag string) func(*operator) {
	return func(o *operator) { o.file.args[service] = flag }
}
