//go:build conformance

package conformance

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"rke/test/harness"
)

const (
	passed  = "passed"
	skipped = "skipped" // by the spec itself, as when a driver has no such kind of volume
)

type outcome struct {
	Spec, State, Message string
	Seconds              int64
}

// results are those of one commit, a line for each run of a spec.
type results struct {
	dir      string
	file     *os.File
	mutex    sync.Mutex
	last     map[string]outcome
	failures map[string]int
}

func openResults(t *testing.T) *results {
	// The last commit that changed what goes into rke. Uncommitted changes get results of their own.
	const name = `set -- :/ ':/!test' ':/!docs' ':/!*.md' ':/!*_test.go' ':/!*/testdata/*' ':/!.*' ':/!Makefile'
		git log -1 --format=%h -- "$@"
		git diff --quiet HEAD -- "$@" || git diff HEAD -- "$@" | git hash-object --stdin`
	commit := strings.Fields(harness.Run(t, exec.Command("sh", "-ec", name)).Must(t).Stdout)
	r := &results{
		dir:  harness.Tool(filepath.Join("..", "conformance", "results", strings.Join(commit, "+"))),
		last: map[string]outcome{}, failures: map[string]int{},
	}
	harness.NoError(t, os.MkdirAll(r.dir, 0o755))
	var err error
	r.file, err = os.OpenFile(filepath.Join(r.dir, "results.jsonl"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	harness.NoError(t, err)
	t.Cleanup(func() { harness.NoError(t, r.file.Close()) })
	for line := range strings.Lines(harness.ReadFile(t, r.file.Name())) {
		var o outcome
		if json.Unmarshal([]byte(line), &o) == nil { // a kill may have cut one short
			r.note(o)
		}
	}
	return r
}

func (r *results) note(o outcome) {
	if r.last[o.Spec] = o; !r.settled(o.Spec) {
		r.failures[o.Spec]++
	}
}

func (r *results) add(o outcome) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.note(o)
	return json.NewEncoder(r.file).Encode(o)
}

// settled is false for a conformance spec that skipped itself: that one belongs on the list, with its reason.
func (r *results) settled(spec string) bool {
	state := r.last[spec].State
	return state == passed || state == skipped && !conformance.MatchString(spec)
}

// tally fails the test for each spec that has not passed, and names those that needed another run to.
func (r *results) tally(t *testing.T, specs []string) map[string]int {
	counts := map[string]int{}
	for _, spec := range specs {
		o, suite := r.last[spec], "storage "
		if conformance.MatchString(spec) {
			suite = "conformance "
		}
		switch counts[suite+o.State]++; {
		case o.State == "":
			t.Errorf("did not run: %s", spec)
		case !r.settled(spec):
			t.Errorf("%s: %s\n%.300s", o.State, spec, o.Message)
		case r.failures[spec] > 0:
			t.Logf("passed after %d failure(s): %s", r.failures[spec], spec)
		}
	}
	return counts
}

// skips has each pattern of skip.txt, and whether it has matched.
type skips map[*regexp.Regexp]bool

func readSkips(t *testing.T) skips {
	list := skips{}
	for line := range strings.Lines(harness.ReadFile(t, "skip.txt")) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			list[regexp.MustCompile(line)] = false
		}
	}
	return list
}

func (s skips) match(spec string) (matched bool) {
	for pattern := range s {
		if pattern.MatchString(spec) {
			s[pattern], matched = true, true
		}
	}
	return matched
}

func (s skips) checkAllUsed(t *testing.T) {
	for pattern, used := range s {
		if !used {
			t.Errorf("skip.txt has %q, which matches no spec", pattern)
		}
	}
}
