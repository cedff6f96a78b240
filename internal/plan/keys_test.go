package plan_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// schemaNode is a key of cluster.yml as its schema has it.
type schemaNode struct {
	Properties map[string]*schemaNode
	Items      *schemaNode
	Type       any
	Deprecated bool
}

// leaves are the keys under a block that hold a value or have no effect.
func (n *schemaNode) leaves(path string, found map[string]*schemaNode) {
	switch {
	case n.Deprecated:
		found[path] = n
	case n.Items != nil && n.Items.Properties != nil:
		n.Items.leaves(path+"[]", found)
	case n.Properties == nil:
		found[path] = n
	default:
		for key, inner := range n.Properties {
			inner.leaves(strings.TrimPrefix(path+"."+key, "."), found)
		}
	}
}

var schemaKeys = sync.OnceValue(func() map[string]*schemaNode {
	var root schemaNode
	if err := json.Unmarshal(config.Schema(), &root); err != nil {
		panic(err)
	}
	found := map[string]*schemaNode{}
	root.leaves("", found)
	return found
})

// everySample adds one for each key that has no effect.
var everySample = sync.OnceValue(func() map[string]sample {
	keys, err := clusterKeys()
	if err != nil {
		panic(err)
	}
	all := samples(keys)
	for key, n := range schemaKeys() {
		if !n.Deprecated {
			continue
		}
		s, kind := to("registry.test/unused"), fmt.Sprint(n.Type)
		for prefix, value := range map[string]string{"[object": "{}", "[array": "[a]", "[boolean": "true"} {
			if strings.HasPrefix(kind, prefix) {
				s.value = value
			}
		}
		if strings.HasPrefix(key, "nodes[].taints") {
			s.with = all["nodes[].taints[].key"].with
		}
		if key == "services.kube-api.pod_security_policy" { // refused without its successor
			s.with = []string{"services.kube-api.pod_security_configuration", "restricted"}
		}
		all[key] = s
	}
	return all
})

func TestEveryKeyHasAClassAndASample(t *testing.T) {
	t.Parallel()
	for key := range schemaKeys() {
		block, _, _ := strings.Cut(key, "[].")
		if before, _, found := strings.Cut(key, "update_strategy."); found {
			block = before + "update_strategy"
		}
		if everySample()[key].value+everySample()[block].value == "" {
			t.Errorf("%s needs a sample edit in keys_samples_test.go", key)
		}
		if config.ClassOf(key) == "" {
			t.Errorf("%s needs a class in config/classes.go", key)
		}
	}
}

// prepare gives the file what a sample needs, for one host's keys.
func (o *operator) prepare(s sample, host string) {
	for pair := range slices.Chunk(s.with, 2) {
		o.file.set(strings.Replace(pair[0], sampledNode+".", host+".", 1), pair[1])
	}
}

// edit changes one key, and does what goes with it outside the file.
func (o *operator) edit(key, host string) {
	value := everySample()[key].value
	switch key {
	case "nodes[].address":
		o.readdress(host)
		return
	case "nodes[].internal_address":
		value += host[1:]
	case "nodes[].role":
		i := slices.IndexFunc(o.file.nodes, func(n string) bool { return n[:2] == host })
		o.file.nodes[i] = host + ":ec"
		return
	// The command turns these into a request.
	case "rotate_encryption_key":
		o.request.RotateKey = true
	case "rotate_certificates.cacertificates":
		o.request.Rotation = &plan.Rotation{CA: true}
	case "rotate_certificates.services":
		o.request.Rotation = &plan.Rotation{Services: []string{"kubelet"}}
	}
	o.file.set(strings.Replace(key, "nodes[]", host, 1), value)
}

// isRefused reports whether the file is refused as it is read against the state.
func (o *operator) isRefused() bool {
	file := o.parse()
	_, err := file.Resolve(o.record().Pinned)
	return err != nil
}

var preparedClusters sync.Map

// withClusterFor begins with a cluster that was built with what a sample needs.
func withClusterFor(t interface{ Fatalf(string, ...any) }, nodes string, s sample, host string) *operator {
	if slices.Contains(s.with, "services.etcd.external_urls") {
		nodes = strings.NewReplacer(":e ", ":w ", "e", "").Replace(nodes)
	}
	if len(s.with) == 0 {
		return withCluster(t, nodes)
	}
	o := newOperator(t, nodes)
	o.prepare(s, host)
	built, ok := preparedClusters.Load(o.file.text())
	if !ok {
		if slices.Contains(s.with, "certificates.single_ca") {
			o.useRKE1Keys()
		}
		o.mustFinish(faults{})
		built, _ = preparedClusters.LoadOrStore(o.file.text(), o.site)
	}
	o.site, o.story = built.(*site).clone(), nil
	return o
}

// classOfEdit judges by the containers and the pods.
func (o *operator) classOfEdit() config.Class {
	before := o.fingerprint()
	if o.isRefused() {
		return config.CannotChange
	}
	containers := o.containerIDs()
	outcome := o.up(faults{})
	stopsPods := func(s plan.Step) bool { return s.Kind == plan.Drain || s.Kind == plan.StopPods }
	switch {
	case !outcome.done() && o.fingerprint() == before:
		return config.CannotChange
	case !outcome.done():
		o.fail("the run stopped half done")
	case slices.ContainsFunc(outcome.changes, stopsPods):
		return config.ReplacesPods
	case !maps.Equal(containers, o.containerIDs()):
		return config.Restarts
	}
	return config.Live
}

func (s *site) containerIDs() map[string]bool {
	ids := map[string]bool{}
	for _, h := range s.servers {
		for _, c := range h.containers {
			ids[c.id] = true
		}
	}
	return ids
}

func TestEachKeyDoesWhatItsClassSays(t *testing.T) {
	t.Parallel()
	const nodes = "n1:ecw n2:w"
	// Keys that are said to change nothing are edited together, unless that shows one of them to be wrong.
	together := withCluster(t, nodes)
	isBatched := func(key string) bool { return config.ClassOf(key) == config.Live && everySample()[key].with == nil }
	for key := range everySample() {
		if isBatched(key) {
			together.edit(key, sampledNode)
		}
	}
	allAreLive := failureOf(together, func() {
		if together.classOfEdit() != config.Live {
			together.fail("one is not")
		}
	}) == ""
	for key, s := range everySample() {
		if isBatched(key) && allAreLive && testing.Short() {
			continue
		}
		t.Run(key, func(t *testing.T) {
			o := withClusterFor(t, nodes, s, sampledNode)
			o.edit(key, sampledNode)
			if got, want := o.classOfEdit(), config.ClassOf(key); got != want {
				o.fail("its class is %q, and should be %q", want, got)
			}
		})
	}
}

// anySample favours the few keys that restart something over the many that do not.
func anySample(t *rapid.T) string {
	byClass := map[config.Class][]string{}
	for _, key := range slices.Sorted(maps.Keys(everySample())) {
		byClass[config.ClassOf(key)] = append(byClass[config.ClassOf(key)], key)
	}
	return evenly(t, "key", evenly(t, "class", [][]string{
		byClass[config.Live], byClass[config.CannotChange], byClass[config.ReplacesPods], byClass[config.Restarts],
		byClass[config.Restarts], {"nodes[].address", "nodes[].internal_address", "kubernetes_version"},
	}))
}

// evenly undoes rapid's liking for the first of a list.
func evenly[T any](t *rapid.T, label string, list []T) T {
	return list[(rapid.Uint64().Draw(t, label)*0x9e3779b97f4a7c15>>33)%uint64(len(list))]
}

// anyHindrances are those that harm nothing.
func anyHindrances(t *rapid.T, o *operator) faults {
	const year = 365 * 24 * time.Hour
	clockErrors := []time.Duration{0, 0, 3 * time.Minute, -3 * time.Minute, -year, 2 * year, 12 * year}
	o.clockError = evenly(t, "clock", clockErrors)
	o.note("the operator's clock is %s ahead", o.clockError)
	l := faults{Seed: rapid.Uint64().Draw(t, "order"), SlowAt: evenly(t, "slow at", []int{0, 0, 0, 5, 12, 25, 50})}
	for range evenly(t, "slow kinds", []int{0, 1, 1, 2, 3}) {
		name := evenly(t, "slow", append(machine.Components(), machine.Etcd, machine.APIServer))
		for _, n := range o.file.nodes {
			if evenly(t, "on this host", []bool{true, true, false}) {
				l.Slow = append(l.Slow, n[:2]+" "+name)
			}
		}
	}
	return l
}

// The quorum and the budgets are checked after each step, in model_safety_test.go and model_budgets_test.go.
func TestAnySingleEditIsSafeAndConverges(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		for _, fromRKE1 := range []bool{false, false, true} {
			key := anySample(t)
			o := anyClusterFor(t, key, fromRKE1)
			o.convergesAfterEdit(key, anyHindrances(t, o))
		}
	})
}

// anyClusterFor returns it with the key edited.
func anyClusterFor(t *rapid.T, key string, fromRKE1 bool) (o *operator) {
	nodes := evenly(t, "cluster", []string{three, "n1:ecw n2:w", "n1:ec n2:ec n3:e n4:w", "n1:w n2:c n3:e n4:w"})
	host, s := evenly(t, "node", strings.Fields(nodes))[:2], everySample()[key]
	if fromRKE1 && !needsOwnCluster(key) {
		o = withRKE1Cluster(t, nodes)
		o.prepare(s, host)
		o.request.Adopt = true
	} else {
		o = withClusterFor(t, nodes, s, host)
	}
	o.file.strategy = evenly(t, "strategy", []string{
		"", "", "drain: true", "max_unavailable_worker: 2, max_unavailable_controlplane: 2",
	})
	o.edit(key, host)
	return o
}

// needsOwnCluster is true of a rotation, which has to wait for the takeover, and of an external etcd.
func needsOwnCluster(key string) bool {
	return strings.HasPrefix(key, "rotate_") || slices.Contains(everySample()[key].with, "services.etcd.external_urls")
}

func (o *operator) convergesAfterEdit(key string, l faults) {
	o.note("%s is edited, with the strategy {%s}", key, o.file.strategy)
	isLegal := config.ClassOf(key) != config.CannotChange
	if o.request.Adopt && key == "kubernetes_version" {
		isLegal = false // a takeover keeps the minor version
	}
	if o.request.Adopt && key == "nodes[].hostname_override" {
		isLegal = false // and the Nodes' names
	}
	if !isLegal && o.isRefused() {
		return
	}
	before := o.fingerprint()
	outcome := o.up(l)
	switch {
	case !isLegal:
		if outcome.done() || o.fingerprint() != before {
			o.fail("the edit should have been refused before any change")
		}
		return
	case !outcome.done():
		o.fail("a legal edit should converge in one run")
	}
	o.checkControllersFollow()
	if o.clockError = 0; len(o.mustFinish(faults{}).changes) > 0 {
		o.fail("a second run, with the clock put right, changed something")
	}
}

// checkControllersFollow holds that no controller manager is left with the watches of an API server that is gone.
func (o *operator) checkControllersFollow() {
	for _, h := range o.serving(machine.APIServer) {
		if h.containers[machine.ControllerManager].startedAt.Before(h.containers[machine.APIServer].startedAt) {
			o.fail("the controller manager on %s outlived its API server", h.name)
		}
	}
}
