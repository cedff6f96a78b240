//go:build conformance

// Package conformance runs upstream's end-to-end specs against a cluster with rke's default settings.
package conformance

import (
	"cmp"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/tools/parallel"
	"rke/test/harness"
)

const (
	// Specs mostly wait, so two cores serve several.
	sideBySide = 8
	// specsPerProcess shares out the second that the suite takes to start. A kill loses no more than these.
	specsPerProcess = 4
	leastPasses     = 440
)

var (
	conformance = regexp.MustCompile(`\[Conformance\]`)
	storage     = regexp.MustCompile(`^\[sig-storage\] (HostPath|Subpath |` +
		`In-tree Volumes \[Driver: (hostPath|hostPathSymlink|local\] \[LocalVolumeType: ` + localKinds + `)\]|` +
		`PersistentVolumes-local (Local |Pod |StatefulSet |\[LocalVolumeType: ` + localKinds + `\]))`)

	runsAlone        = regexp.MustCompile(`\[(Serial|Disruptive)\]`)
	needsContainerd2 = regexp.MustCompile(`^\[sig-node\] ImageVolume `)
)

const localKinds = `(dir|dir-link|dir-bindmounted|tmpfs)`

// TestConformance runs the specs that have not yet passed on this commit. FOCUS narrows them by a pattern.
func TestConformance(t *testing.T) {
	t.Setenv("CONFORMANCE", config.DefaultKubernetes)
	results, skips := openResults(t), readSkips(t)
	focus := regexp.MustCompile(cmp.Or(os.Getenv("FOCUS"), "."))
	var wanted, due []string
	for _, spec := range listSpecs(t) {
		inSuites := conformance.MatchString(spec) || storage.MatchString(spec)
		if inSuites && !skips.match(spec) && focus.MatchString(spec) {
			if wanted = append(wanted, spec); !results.settled(spec) {
				due = append(due, spec)
			}
		}
	}
	skips.checkAllUsed(t)
	t.Logf("%d of %d specs are still to run; results and logs go to %s", len(due), len(wanted), results.dir)
	onNewHosts, others := partition(due, needsContainerd2)
	t.Run("Debian 13", func(t *testing.T) { run(t, "", others, results) })
	t.Run("Debian testing", func(t *testing.T) { run(t, harness.NewHost, onNewHosts, results) })
	tally := results.tally(t, wanted)
	t.Log(tally)
	if passes := tally["conformance passed"]; passes < leastPasses && os.Getenv("FOCUS") == "" {
		t.Errorf("%d conformance specs passed, and %d have to", passes, leastPasses)
	}
}

func partition(specs []string, pattern *regexp.Regexp) (matching, others []string) {
	for _, spec := range specs {
		if pattern.MatchString(spec) {
			matching = append(matching, spec)
		} else {
			others = append(others, spec)
		}
	}
	return matching, others
}

func run(t *testing.T, kind harness.Kind, specs []string, results *results) {
	if len(specs) == 0 {
		return
	}
	lab := harness.NewLab(t, 0)
	lab.Host(1).StartAs(t, kind)
	lab.Host(2).StartAs(t, kind)
	c := lab.Cluster(t, harness.Config{
		Nodes: slices.Concat(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Worker, 2)),
	})
	lab.Publish(t, testImages(t)...)
	c.Up(t)

	serial, others := partition(specs, runsAlone)
	parallel.Do(sideBySide, deal(others), func(batch []string) { runSpecs(t, c, batch, results) })
	for _, batch := range deal(serial) {
		runSpecs(t, c, batch, results)
	}
	c.RKE(t, "status")
}

// deal spreads neighbours, which load the cluster alike, over batches that are far apart. Slow specs come early.
func deal(specs []string) [][]string {
	isSlow := func(spec string) bool { return strings.Contains(spec, "[Slow]") && conformance.MatchString(spec) }
	var batches [][]string
	for _, spec := range specs {
		if isSlow(spec) {
			batches = append(batches, []string{spec})
		}
	}
	rest := slices.DeleteFunc(slices.Clone(specs), isSlow)
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	return slices.AppendSeq(batches, slices.Chunk(rest, specsPerProcess))
}
