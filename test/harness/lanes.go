//go:build linux

package harness

import (
	"flag"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// labLanes is nil unless RunLongestFirst runs the tests.
var labLanes *lanes

// RunLongestFirst is the body of a TestMain. As many tests have a lab at once as -parallel says, and a lane
// that comes free goes to the first of these tests that waits, or else to any other. go test alone picks
// by chance, and a long test that starts last leaves the other lanes idle.
func RunLongestFirst(m *testing.M, longest ...func(*testing.T)) {
	flag.Parse()
	parallel := flag.Lookup("test.parallel").Value
	count, err := strconv.Atoi(parallel.String())
	if err == nil {
		err = parallel.Set("1000") // every test must get as far as the queue
	}
	if err != nil {
		panic(err)
	}
	var names []string
	for _, test := range longest {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		names = append(names, name[strings.LastIndex(name, ".")+1:])
	}
	labLanes = newLanes(count, names)
	m.Run()
}

// takeLane holds a lane until the test ends. The time that go test prints includes the wait for it.
func takeLane(t testing.TB) {
	t.Helper()
	if labLanes == nil || !labLanes.take(t.Name()) {
		return
	}
	began := time.Now()
	t.Cleanup(func() {
		t.Logf("%s held its lane for %s", t.Name(), time.Since(began).Round(time.Second))
		labLanes.release(t.Name())
	})
}

// lanes admits tests by name.
type lanes struct {
	changed          *sync.Cond
	count            int
	order            []string
	holding, waiting []string
}

func newLanes(count int, order []string) *lanes {
	return &lanes{changed: sync.NewCond(new(sync.Mutex)), count: count, order: order}
}

// take waits for a lane. It reports false, at once, if the test or one above it has one already.
func (l *lanes) take(test string) bool {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	if slices.ContainsFunc(l.holding, func(holder string) bool { return strings.HasPrefix(test+"/", holder+"/") }) {
		return false
	}
	l.waiting = append(l.waiting, test)
	slices.SortStableFunc(l.waiting, func(a, b string) int { return l.rank(a) - l.rank(b) })
	for len(l.holding) == l.count || l.waiting[0] != test {
		l.changed.Wait()
	}
	l.holding, l.waiting = append(l.holding, test), l.waiting[1:]
	l.changed.Broadcast()
	return true
}

func (l *lanes) release(test string) {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	l.holding = slices.DeleteFunc(l.holding, func(holder string) bool { return holder == test })
	l.changed.Broadcast()
}

func (l *lanes) rank(test string) int {
	top, _, _ := strings.Cut(test, "/")
	if i := slices.Index(l.order, top); i >= 0 {
		return i
	}
	return len(l.order)
}
