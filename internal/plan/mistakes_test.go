package plan_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// A mistake leaves the operator with a directory that is not production's, or with a host in
// production's file that is not production's. It returns what the refusal must say.
type mistake func(t *rapid.T, o *operator) (says string)

// No command touches any host after one of these, whichever hosts drop out meanwhile.
func TestAMistakeChangesNothing(t *testing.T) {
	t.Parallel()
	for name, commit := range map[string]mistake{
		"a rehearsal's host joins production":     addRehearsalHost,
		"a production host joins a rehearsal":     addProductionHost,
		"a copy of the directory keeps one host":  copyDirectory,
		"a copy of the directory runs on clones":  cloneMachines,
		"the directory is older than some hosts":  useOldDirectory,
		"the directory is older than encryption":  useUnencryptedDirectory,
		"the directory knows no control plane":    useOutlivedDirectory,
		"the state is lost, and a host is shared": loseState,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(t *rapid.T) {
				o := anyProduction(t)
				says := commit(t, o)
				l := anyFaults(t)
				o.clone().sparesOthersWithAHostDown(t, l)
				before := o.fingerprint()
				if outcome := o.up(l); len(outcome.changes) > 0 || !outcome.says(says) {
					o.fail("up should change nothing and say %q", says)
				}
				if _, err := o.open(faults{}).world.Removal(); err == nil {
					o.fail("remove is not refused")
				}
				if err := o.tryRestore(); err == nil {
					o.fail("a restore is not refused")
				}
				if o.fingerprint() != before {
					o.fail("a host or the state file changed")
				}
			})
		})
	}
}

// sparesOthersWithAHostDown lets the run go on blind, and then see the host again.
func (o *operator) sparesOthersWithAHostDown(t *rapid.T, l faults) {
	lineage := o.record().Lineage
	inUse := slices.DeleteFunc(slices.Clone(o.servers), func(h *server) bool { return len(h.files) == 0 })
	others := slices.DeleteFunc(slices.Clone(inUse), func(h *server) bool {
		return lineage != "" && strings.Contains(string(h.files[machine.OwnerFile].Content), lineage)
	})
	if len(others) == 0 {
		others = inUse // the directory is the mistake
	}
	before, down := fingerprint(others), inUse[rapid.IntRange(0, len(inUse)-1).Draw(t, "down")]
	recorded := slices.ContainsFunc(o.record().Nodes(), func(n config.Node) bool { return n.Address == down.address })
	if o.file.has(down.name, 0) && !recorded {
		return // preflight, which the model lacks, refuses a new host that cannot be reached
	}
	o.note("%s is cut off", down.name)
	down.down = true
	o.up(l)
	down.down = false
	o.up(faults{Seed: l.Seed})
	if fingerprint(others) != before {
		o.fail("another cluster's host changed")
	}
}

func anyProduction(t *rapid.T) *operator {
	clusters := []string{"n1:ecw n2:ecw n3:ecw", "n1:ec n2:w", "n1:w n2:c n3:e"}
	return withCluster(t, rapid.SampledFrom(clusters).Draw(t, "cluster"))
}

func (o *operator) fingerprint() string { return string(o.state) + fingerprint(o.servers) }

func fingerprint(servers []*server) string {
	sum := sha256.New()
	for _, h := range servers {
		_, _ = fmt.Fprintln(sum, h.name, h.wal)
		for _, path := range slices.Sorted(maps.Keys(h.files)) {
			file := h.files[path]
			content := file.Content
			file.Content = nil // fmt would spell out each byte
			_, _ = fmt.Fprintln(sum, path, file, len(content))
			_, _ = sum.Write(content)
		}
		for _, name := range slices.Sorted(maps.Keys(h.containers)) {
			_, _ = fmt.Fprintln(sum, name, h.containers[name].id)
		}
	}
	return string(sum.Sum(nil))
}

var rehearsals sync.Map

// rehearsal restores production's snapshot on spare hosts, in a copy of the site.
func (o *operator) rehearsal() *operator {
	key := o.record().Lineage
	if built, ok := rehearsals.Load(key); ok {
		return built.(*operator).clone()
	}
	spare := o.clone()
	for _, h := range spare.servers {
		h.wipe()
	}
	spare.state, spare.file.nodes = nil, []string{"n6:ecw", "n7:w"}
	spare.beginRestore()
	spare.mustFinish(faults{})
	rehearsals.Store(key, spare.clone())
	return spare
}

func (o *operator) takeHostsOf(other *operator) {
	o.clusters = other.clusters
	for _, name := range []string{"n6", "n7"} {
		*o.server(name) = *other.server(name)
	}
}

func addRehearsalHost(t *rapid.T, o *operator) string {
	o.takeHostsOf(o.rehearsal())
	name := rapid.SampledFrom([]string{"n6", "n7"}).Draw(t, "spare")
	o.file.nodes = append(o.file.nodes, name+":"+anyRoles(t))
	return "--clean-host " + name
}

func addProductionHost(t *rapid.T, o *operator) string {
	spare, kept := o.rehearsal(), o.file.nodes[anyIndex(t, o)]
	o.takeHostsOf(spare)
	o.state, o.file.nodes = spare.state, append(spare.file.nodes, kept)
	return "--clean-host " + kept[:2]
}

func copyDirectory(t *rapid.T, o *operator) string {
	o.file.name, o.file.nodes = "staging", []string{o.file.nodes[anyIndex(t, o)], "n6:ecw"}
	return `names "staging" and leaves out`
}

func cloneMachines(_ *rapid.T, o *operator) string {
	copied := o.clone()
	for i, n := range o.file.nodes {
		original, clone := copied.server(n[:2]), o.servers[i+4]
		clone.files, clone.wal = original.files, original.wal
		clone.containers, clone.images = original.containers, original.images
		for _, c := range clone.containers {
			c.life = exited
		}
		o.file.nodes[i] = clone.name + n[2:]
	}
	return "lists a clone of"
}

func (o *operator) goBackAfter(change func()) {
	state, file := o.state, o.clone().file
	change()
	o.mustFinish(faults{})
	o.state, o.file = state, file
}

func useOldDirectory(t *rapid.T, o *operator) string {
	o.goBackAfter(func() { o.file.nodes = append(o.file.nodes, "n5:"+anyRoles(t)) })
	return "would erase n5"
}

func useOutlivedDirectory(_ *rapid.T, o *operator) string {
	*o = *withCluster(o.t, "n1:ec n2:w")
	o.goBackAfter(func() { o.file.nodes = []string{"n3:ec", "n2:w"} })
	return "served by a control plane on 192.0.2.3"
}

func useUnencryptedDirectory(_ *rapid.T, o *operator) string {
	o.goBackAfter(func() { o.file.encrypt = true })
	return "would decrypt all Secrets"
}

func loseState(t *rapid.T, o *operator) string {
	o.state, o.file.nodes = nil, []string{o.file.nodes[anyIndex(t, o)], "n6:ecw"}
	return "there is no state file"
}

func TestARehearsalsHostJoinsOnceCleaned(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:ecw n3:ecw")
	o.takeHostsOf(o.rehearsal())
	production := o.record()
	o.file.nodes = append(o.file.nodes, "n6:ecw")
	o.request.CleanHosts = map[string]bool{"192.0.2.6": true}
	o.server("n7").wipe()
	o.mustFinish(faults{})
	if now := o.record(); now.Lineage != production.Lineage || now.Etcd.ClusterID != production.Etcd.ClusterID {
		o.fail("production took up the rehearsal's state")
	}
}

func TestACopiedStateEndsNoHostThatTheFileLeavesOut(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:ecw n3:ecw")
	o.file.nodes = []string{"n1:ecw", "n6:ecw"}
	_, removal := o.open(faults{}).world.Removal()
	for _, err := range []error{removal, o.tryRestore()} {
		if err == nil || !strings.Contains(err.Error(), "--clean-host 192.0.2.2,192.0.2.3") {
			t.Errorf("got %v", err)
		}
	}
}

func TestWorkersOutliveTheirControlPlane(t *testing.T) {
	t.Parallel()
	for _, stateIsLost := range []bool{false, true} {
		o := withCluster(t, "n1:ec n2:w")
		lineage := o.record().Lineage
		o.server("n1").down, o.file.nodes = true, []string{"n3:ec", "n2:w"}
		if stateIsLost {
			o.state = nil
			if err := o.tryRestore(); err == nil || !strings.Contains(err.Error(), "--take-host n2") {
				t.Fatalf("got %v", err)
			}
			o.request = plan.Request{TakeHosts: map[string]bool{"192.0.2.2": true}}
			o.server("n1").wipe()
		}
		o.beginRestore()
		o.mustFinish(faults{})
		if now := o.record(); (now.Lineage != lineage) != stateIsLost || len(now.Claims) > 0 {
			o.fail("the lineage went from %s to %s, with the claims %v", lineage, now.Lineage, now.Claims)
		}
	}
}

func TestARestoreWaitsForHostsThatDropOut(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:ecw n3:ecw")
	o.beginRestore()
	o.server("n2").down, o.server("n3").down = true, true
	if outcome := o.up(faults{}); !outcome.says("may still serve the old data") || len(o.clusters) > 1 {
		o.fail("a second cluster was founded, or the operator is not told why not")
	}
	o.bringBack(o.server("n2"))
	o.bringBack(o.server("n3"))
	o.mustFinish(faults{})
}

func TestAGoneMajorityThatBootsAgainIsShutOut(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:ecw n3:ecw")
	all, oldCA := o.file.nodes, o.record().Keys.Etcd.Signer
	o.server("n2").down, o.server("n3").down, o.file.nodes = true, true, all[:1]
	o.beginRestore()
	o.mustFinish(faults{})
	if o.record().Keys.Etcd.Signer == oldCA {
		o.fail("the old API servers' keys open the new etcd")
	}
	o.file.nodes = all
	o.up(faults{})
	if servers := o.server("n1").containers[machine.APIServer].flag("etcd-servers"); strings.Contains(servers, ",") {
		o.fail("the API server lists %s", servers)
	}
	o.bringBack(o.server("n2"))
	o.bringBack(o.server("n3"))
	o.wait()
	o.mustFinish(faults{})
}

func TestClonesAreFoundThoughSSHToTheOriginalsFails(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:ecw n3:ecw")
	cloneMachines(nil, o)
	for _, n := range o.file.nodes {
		for _, c := range o.server(n[:2]).containers {
			c.life = starting
		}
	}
	w := o.open(faults{}).world
	for _, h := range w.Hosts {
		if h.Departed {
			*h = plan.Host{Node: h.Node, Departed: true, Unreachable: "permission denied", Etcd: h.Etcd}
		}
	}
	if err := w.Ownership(); err == nil || !strings.Contains(err.Error(), "lists a clone of") {
		t.Errorf("got %v", err)
	}
}

func TestANewLineageShutsOutHostsThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:ecw n3:ecw")
	if o.rehearsal().record().Keys.Etcd.Signer == o.record().Keys.Etcd.Signer {
		t.Error("the old API servers' keys open the new etcd")
	}
}
