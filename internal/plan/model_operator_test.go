package plan_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/record"
	"rke/pki"
)

// operator has a site and its files, and runs commands.
type operator struct {
	*site
	t       interface{ Fatalf(string, ...any) }
	file    clusterFile
	request plan.Request
	limit   []string
	keys    *pki.Bundle
	// snapshot is the site as it was when the operator last saved one.
	snapshot *site
	// returned are hosts that were deleted from the file while down, and so missed changes.
	returned map[string]bool
	// clockError is how far the operator's clock is ahead.
	clockError time.Duration
	gateOff    plan.Gate
	afterStep  func()
	story      []string
}

const firstVersion = "v1.33.13"

var clusterKeys = sync.OnceValues(func() (pki.Bundle, error) { return pki.New(false, newSite().clock) })

func newOperator(t interface{ Fatalf(string, ...any) }, nodes string) *operator {
	keys, err := clusterKeys()
	if err != nil {
		t.Fatalf("%v", err)
	}
	file := clusterFile{nodes: strings.Fields(nodes), version: firstVersion, args: map[string]string{}}
	return &operator{site: newSite(), t: t, keys: &keys, file: file, afterStep: func() {}, returned: map[string]bool{}}
}

var (
	building   sync.Mutex
	builtSites = map[string]*site{}
)

// builtSite is shared between tests, so only its clones may be changed.
func builtSite(t interface{ Fatalf(string, ...any) }, nodes string) *site {
	building.Lock()
	defer building.Unlock()
	if builtSites[nodes] == nil {
		o := newOperator(t, nodes)
		o.mustFinish(faults{})
		builtSites[nodes] = o.site
	}
	return builtSites[nodes]
}

// withCluster begins with a cluster that has been built, and a snapshot of it.
func withCluster(t interface{ Fatalf(string, ...any) }, nodes string) *operator {
	o, built := newOperator(t, nodes), builtSite(t, nodes)
	o.site, o.snapshot = built.clone(), built
	o.note("a cluster of %s", nodes)
	return o
}

func (o *operator) clone() *operator {
	c := *o
	c.site, c.story, c.returned = o.site.clone(), slices.Clone(o.story), maps.Clone(o.returned)
	c.file.nodes, c.file.args = slices.Clone(o.file.nodes), maps.Clone(o.file.args)
	return &c
}

func (o *operator) note(format string, args ...any) {
	o.story = append(o.story, fmt.Sprintf(format, args...))
}

func (o *operator) fail(format string, args ...any) {
	o.t.Fatalf("%s\n\nFAILED: %s", strings.Join(o.story, "\n"), fmt.Sprintf(format, args...))
}

// name is a step in short, such as "start n1 etcd joiner".
func (o *operator) name(s plan.Step) string {
	host := ""
	if h := o.server(s.Host); h != nil && h.name != s.Name {
		host = h.name
	}
	return strings.Join(strings.Fields(fmt.Sprint(s.Kind, " ", host, " ", s.Name, " ", s.Form)), " ")
}

var decodedStates sync.Map

// record is shared between tests, and only for reading.
func (o *operator) record() record.Record {
	key := sha256.Sum256(o.state)
	saved, ok := decodedStates.Load(key)
	if !ok {
		saved = o.decodeState()
		decodedStates.Store(key, saved)
	}
	return saved.(record.Record)
}

func (o *operator) decodeState() record.Record {
	if o.state == nil {
		return record.Record{}
	}
	saved, err := record.Decode(o.state)
	if err != nil {
		o.fail("%v", err)
	}
	return saved
}

func (o *operator) parse() config.Cluster {
	file, report := config.Parse([]byte(o.file.text()))
	if err := report.Err("cluster.yml"); err != nil {
		o.fail("%v", err)
	}
	return *file
}

func (o *operator) resolve(w *plan.World) {
	if err := w.Resolve(o.parse()); err != nil {
		o.fail("%v", err)
	}
}

// up runs `rke up`, with the flags in request for this once.
func (o *operator) up(l faults) result {
	o.note("\n$ rke up  # %v %s %v %+v", o.file.nodes, o.file.version, o.file.settings, l)
	o.react()
	outcome := o.open(l).converge()
	if o.request = (plan.Request{}); outcome.done() && len(o.limit) == 0 && (l.DownAt == 0 || l.Returns) {
		o.checkDone()
	}
	return outcome
}

func (o *operator) mustFinish(l faults) result {
	outcome := o.up(l)
	if !outcome.done() {
		o.fail("the run should have finished")
	}
	return outcome
}

func (o *operator) dryRun() result {
	o.react()
	return o.open(faults{}).predict()
}

func (o *operator) beginRestore() {
	if err := o.tryRestore(); err != nil {
		o.fail("%v", err)
	}
}

// tryRestore is `rke etcd snapshot-restore` up to the save that commits to it.
func (o *operator) tryRestore() error {
	r, err := o.openRestore()
	if err != nil {
		return err
	}
	if o.request = (plan.Request{}); !r.converge().done() {
		return plan.Problems(r.problems)
	}
	return nil
}

func (o *operator) openRestore() (*run, error) {
	o.note("\n$ rke etcd snapshot-restore")
	old, err := record.Decode(o.snapshot.state)
	if err != nil {
		return nil, err
	}
	o.file.version = old.Pinned.KubernetesVersion
	r := o.open(faults{})
	if err := r.world.UnstoppableHosts(); err != nil {
		return nil, err
	}
	return r, r.world.BeginRestore(o.parse(), old, plan.Database{Name: "saved", Digest: "saved"})
}

// restoreOnPurpose gives up the hosts that the file leaves out. If it lists none of the cluster's,
// the restore begins a new lineage, so the operator wipes them.
func (o *operator) restoreOnPurpose() {
	o.request = plan.Request{CleanHosts: map[string]bool{}}
	keepsOne := slices.ContainsFunc(o.record().Nodes(), func(n config.Node) bool { return o.file.has(n.Name(), 0) }) ||
		slices.ContainsFunc(o.servers, func(h *server) bool { return o.file.has(h.name, 0) && len(h.files) > 0 })
	for _, h := range o.servers {
		if !o.file.has(h.name, 0) {
			if o.request.CleanHosts[h.address] = true; !keepsOne {
				h.wipe()
			}
		}
	}
	o.react()
	o.beginRestore()
}
