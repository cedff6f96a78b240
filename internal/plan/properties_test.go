package plan_test

import (
	"flag"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
)

// TestMain makes the properties seeded and quick. `make soak` runs a longer search:
//
//	go test ./internal/plan -timeout 2h -rapid.seed=0 -rapid.checks=1000
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "10", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	debug.SetGCPercent(400) // the heap is small, and nearly all of it is short-lived
	m.Run()
}

// check plays several histories a case. They vary far more than the mistakes, and rapid has one count for all tests.
func check(t *testing.T, property func(*rapid.T, *operator)) {
	const histories = 3
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		for range histories {
			property(t, anyStart(t))
		}
	})
}

// The safety properties are checked after each step of every run, in model_safety_test.go.
// This adds that the loop ends, that it ends well wherever it can, and that done stays done.
func TestAnyHistoryIsSafeAndConverges(t *testing.T) { check(t, historyConverges) }

func historyConverges(t *rapid.T, o *operator) {
	for range rapid.IntRange(1, 3).Draw(t, "runs") {
		anyEvents(t, o)
		o.up(anyFaults(t))
	}
	for _, h := range o.servers {
		if h.down && (o.file.has(h.name, 0) || rapid.Bool().Draw(t, "returns")) {
			o.bringBack(h)
		}
	}
	if o.recover(faults{Seed: rapid.Uint64().Draw(t, "order")}) {
		if again := o.mustFinish(faults{}); len(again.changes) > 0 {
			o.fail("a second run changed something")
		}
	}
}

// recover runs `up` once faults have stopped, and does what a refusal tells the operator to do.
// Any other failure is the planner's.
func (o *operator) recover(l faults) (done bool) {
	possible, restoring := o.quorumIsPossible(), o.record().Etcd.Restore != nil
	outcome := o.up(l)
	switch {
	case outcome.done() && restoring:
		// What the file has gained since the snapshot is left to the next run.
		return o.recover(l)
	case outcome.done():
	case outcome.says("Set kubernetes_version") || outcome.says("one minor version at a time"):
		o.file.version = o.record().Pinned.KubernetesVersion
		return o.recover(l)
	case possible:
		o.fail("with every listed host up and most voters' data intact, one run should finish")
	case !outcome.says("snapshot-restore"):
		o.fail("the operator is not told how to recover")
	case o.snapshot == nil:
		return false
	default:
		o.restoreOnPurpose()
		o.mustFinish(l)
		o.mustFinish(l)
	}
	return true
}

func (o *operator) quorumIsPossible() bool {
	saved := o.record().Etcd
	if saved.Stage == record.Restoring {
		isDown := func(address string) bool { return o.at(address).down }
		dropsOut := slices.ContainsFunc(saved.Restore.Stopping, isDown)
		return o.file.has(o.server(saved.Seed).name, 'e') && !dropsOut
	} else if saved.Stage != record.Formed {
		return true
	}
	cluster := o.cluster(uint64(saved.ClusterID))
	intact := slices.DeleteFunc(cluster.voters(), func(m machine.EtcdMember) bool {
		h := o.server(m.PeerURL)
		return h.down || h.wal == nil || *h.wal != identity{cluster.id, m.ID}
	})
	return 2*len(intact) > len(cluster.voters())
}

func TestDryRunListsWhatUpDoes(t *testing.T) { check(t, dryRunMatches) }

func dryRunMatches(t *rapid.T, o *operator) {
	anyEvents(t, o)
	o.wait()
	var unknowable []plan.Kind
	if o.state != nil && (!o.apiAnswers() || o.record().Etcd.Restore != nil) {
		// The Nodes that the run will find cannot be read.
		unknowable = []plan.Kind{plan.SyncNode, plan.Drain, plan.DeleteNode}
	}
	predicted := o.dryRun()
	actual := o.up(faults{Seed: rapid.Uint64().Draw(t, "order")})
	if predicted.done() != actual.done() {
		o.fail("the dry run ends with %q", predicted.problems)
	}
	if diff := cmp.Diff(o.tally(predicted, unknowable), o.tally(actual, unknowable)); diff != "" {
		o.fail("-predicted +done:\n%s", diff)
	}
}

// tally counts a run's changes. How writes are batched depends on timing, and disturbs nothing.
func (o *operator) tally(r result, except []plan.Kind) map[string]int {
	counts := map[string]int{}
	for _, step := range r.changes {
		switch {
		case slices.Contains(except, step.Kind):
		case step.Kind == plan.WriteFiles || step.Kind == plan.LinkLogs:
			step.Name = ""
			counts[o.name(step)] = 1
		default:
			counts[o.name(step)]++
		}
	}
	return counts
}

func TestOrderOfNodesChangesNothing(t *testing.T) { check(t, orderIsIrrelevant) }

func orderIsIrrelevant(t *rapid.T, o *operator) {
	anyEvents(t, o)
	other, l := o.clone(), anyFaults(t)
	other.file.nodes = rapid.Permutation(o.file.nodes).Draw(t, "nodes")
	if diff := cmp.Diff(o.names(o.up(l)), other.names(other.up(l))); diff != "" {
		o.fail("with the nodes as %v:\n%s", other.file.nodes, diff)
	}
}

func (o *operator) names(r result) []string {
	var names []string
	for _, step := range r.changes {
		names = append(names, o.name(step))
	}
	return names
}

func anyStart(t *rapid.T) *operator {
	nodes := rapid.SampledFrom([]string{
		"n1:ecw n2:ecw n3:ecw", "n1:ecw", "n1:ec n2:ec n3:e n4:w", "n1:ecw n2:ew", "n1:w n2:c n3:e",
		"n1:e n2:e n3:e n4:ec n5:ecw",
	}).Draw(t, "cluster")
	if rapid.IntRange(0, 5).Draw(t, "new") == 5 {
		return newOperator(t, nodes)
	}
	return withCluster(t, nodes)
}

func anyFaults(t *rapid.T) faults {
	l := faults{Seed: rapid.Uint64().Draw(t, "order")}
	// rapid favours small numbers, and late steps matter as much as early ones.
	step := 1 + int(l.Seed*0x9e3779b97f4a7c15>>33)%rapid.SampledFrom([]int{30, 80, 200}).Draw(t, "span")
	switch rapid.IntRange(0, 4).Draw(t, "faults") {
	case 1, 2:
		l.CrashAt = step
	case 3:
		l.LoseAt = step
	case 4:
		l.DownAt, l.DownHost = step, fmt.Sprint("n", rapid.IntRange(1, 5).Draw(t, "host"))
	}
	return l
}

func anyEvents(t *rapid.T, o *operator) {
	events := map[string]func(*rapid.T, *operator){
		"add": addNode, "change roles": changeRoles, "delete": deleteNode, "replace all": replaceAll,
		"fault": injectFault, "fault again": injectFault,
		"reorder": func(t *rapid.T, o *operator) { o.file.nodes = rapid.Permutation(o.file.nodes).Draw(t, "nodes") },
		"upgrade": upgrade, "extra_args": changeArgs, "rotate": rotate, "encrypt": encrypt, "restore": restore,
	}
	for range rapid.IntRange(1, 3).Draw(t, "events") {
		name := rapid.SampledFrom(slices.Sorted(maps.Keys(events))).Draw(t, "event")
		before := slices.Clone(o.file.nodes)
		events[name](t, o)
		if len(o.file.with('e')) == 0 || len(o.file.with('c')) == 0 {
			o.file.nodes = before
		}
	}
}

func anyRoles(t *rapid.T) string {
	return rapid.SampledFrom([]string{"ecw", "e", "c", "w", "ec", "ew", "cw"}).Draw(t, "roles")
}

func anyIndex(t *rapid.T, o *operator) int {
	return rapid.IntRange(0, len(o.file.nodes)-1).Draw(t, "node")
}

func (o *operator) spareHosts() []*server {
	return slices.DeleteFunc(slices.Clone(o.servers), func(h *server) bool { return o.file.has(h.name, 0) })
}

func addNode(t *rapid.T, o *operator) {
	if spare := o.spareHosts(); len(spare) > 2 {
		o.file.nodes = append(o.file.nodes, spare[rapid.IntRange(0, 2).Draw(t, "spare")].name+":"+anyRoles(t))
	}
}

func changeRoles(t *rapid.T, o *operator) {
	i := anyIndex(t, o)
	o.file.nodes[i] = o.file.nodes[i][:3] + anyRoles(t)
}

func deleteNode(t *rapid.T, o *operator) {
	i := anyIndex(t, o)
	o.file.nodes = slices.Delete(o.file.nodes, i, i+1)
}

func replaceAll(_ *rapid.T, o *operator) {
	for i, h := range o.spareHosts() {
		if i < len(o.file.nodes) {
			o.file.nodes[i] = h.name + o.file.nodes[i][2:]
		}
	}
}

func injectFault(t *rapid.T, o *operator) {
	h := o.server(o.file.nodes[anyIndex(t, o)][:2])
	if h.down {
		o.bringBack(h)
		return
	}
	faults := map[string]func(){
		"goes down": func() { h.down = true }, "is wiped": h.wipe, "is wiped by a script": h.wipeByScript,
		"loses its directories": h.wipeDirectories, "loses etcd's directory": func() { h.wal = nil },
		"loses its containers": func() { clear(h.containers) }, "reboots": func() { o.powerOn(h) },
	}
	name := rapid.SampledFrom(slices.Sorted(maps.Keys(faults))).Draw(t, "fault")
	o.note("%s %s", h.name, name)
	faults[name]()
}

func (o *operator) bringBack(h *server) {
	o.note("%s comes back", h.name)
	o.powerOn(h)
}

// upgrade takes etcd from 3.5 to 3.6 with its first step.
func upgrade(_ *rapid.T, o *operator) {
	versions := []string{firstVersion, "v1.34.9", "v1.35.6"}
	o.file.version = versions[min(slices.Index(versions, o.file.version)+1, len(versions)-1)]
}

func changeArgs(t *rapid.T, o *operator) {
	flags := []string{"etcd:snapshot-count", "kube-api:v", "kubelet:v", "scheduler:v"}
	service, name, _ := strings.Cut(rapid.SampledFrom(flags).Draw(t, "flag"), ":")
	o.file.args[service] = fmt.Sprintf("%s: %d", name, o.newID())
	o.note("extra_args of %s change", service)
}

func rotate(t *rapid.T, o *operator) {
	saved := o.record()
	if !saved.Exists() {
		return
	}
	o.request.Rotation = &plan.Rotation{}
	if rapid.Bool().Draw(t, "CA") {
		stable := saved.Keys.Stage() == pki.Stable
		o.request.Rotation = &plan.Rotation{CA: stable, Finish: !stable}
	}
	o.note("a rotation: %+v", *o.request.Rotation)
}

func encrypt(t *rapid.T, o *operator) {
	saved := o.record().Encryption
	if o.file.encrypt && saved.Config != "" && !saved.Changing() && rapid.Bool().Draw(t, "new key") {
		o.request.RotateKey = true
	} else {
		o.file.encrypt, o.request.RotateKey = !o.file.encrypt, false
	}
	o.note("encryption: %t, new key: %t", o.file.encrypt, o.request.RotateKey)
}

func restore(_ *rapid.T, o *operator) {
	if o.snapshot != nil && !slices.ContainsFunc(o.servers, func(h *server) bool { return h.down }) {
		o.restoreOnPurpose()
	}
}
