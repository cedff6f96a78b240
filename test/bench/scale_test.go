//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"rke/test/harness"
)

const (
	scaleTimeLimit = 30 * time.Second
	scaleMiBLimit  = 500
	// maxStartups is how many connections sshd lets wait for their login, by default.
	maxStartups = 10
	// growthSlack allows for noise when the cost of a host is compared between two sizes.
	growthSlack = 1.5
)

// scaleRun is what one `rke up` with nothing to do cost.
type scaleRun struct {
	hosts, contacted int
	wall, cpu        time.Duration
	peakMiB          float64
	stateKiB         float64
}

// BenchmarkScale runs the built rke against simulated hosts. It needs no lab host and no root:
//
//	make build && go test -tags bench -run '^$' -bench Scale -benchtime 1x ./test/bench/
func BenchmarkScale(b *testing.B) {
	site := newSimulatedSite(b)
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "hosts\trun\ttime\tCPU\tpeak RSS\tstate file\thosts contacted")
	defer func() { _ = table.Flush(); fmt.Print(text.String()) }()
	measure := func(name string, args ...string) scaleRun {
		r := site.up(b, args...)
		_, _ = fmt.Fprintf(table, "%d\t%s\t%.2f s\t%.2f s\t%.0f MiB\t%.0f KiB\t%d\n",
			r.hosts, name, r.wall.Seconds(), r.cpu.Seconds(), r.peakMiB, r.stateKiB, r.contacted)
		return r
	}

	var runs []scaleRun
	for _, size := range []int{10, 100, 1000} {
		site.grow(b, size, false)
		runs = append(runs, measure("up"))
	}
	checkScaleLimits(b, runs[2])
	checkLinearGrowth(b, runs[1], runs[2])

	named := site.hosts[500]
	r := measure("up --limit HOST", "--limit", named.name)
	if r.contacted != controlPlaneHosts+1 || named.logins.Load() == 0 {
		b.Errorf("--limit contacted %d hosts, want the named one and the %d that keep the state",
			r.contacted, controlPlaneHosts)
	}
	if r := measure("up --update-only", "--update-only"); r.contacted != controlPlaneHosts {
		b.Errorf("--update-only contacted %d hosts, want only the %d that keep the state",
			r.contacted, controlPlaneHosts)
	}

	site.grow(b, 1000, true)
	checkScaleLimits(b, measure("up, by a bastion"))
	logins, waiting := site.bastion.logins.Load(), site.bastion.mostUnauthenticated()
	_, _ = fmt.Fprintf(table, "The bastion saw %d login(s), and at most %d unauthenticated connection(s) at once.\n",
		logins, waiting)
	if logins == 0 || waiting > maxStartups {
		b.Errorf("the bastion must be used, with at most %d unauthenticated connections", maxStartups)
	}
}

func checkScaleLimits(b *testing.B, r scaleRun) {
	if r.wall > scaleTimeLimit || r.peakMiB > scaleMiBLimit || r.contacted != r.hosts {
		b.Errorf("%+v: every host must be read, within %s and %d MiB", r, scaleTimeLimit, scaleMiBLimit)
	}
}

func checkLinearGrowth(b *testing.B, small, large scaleRun) {
	allowed := growthSlack * float64(large.hosts) / float64(small.hosts)
	for name, growth := range map[string]float64{
		"time": large.wall.Seconds() / small.wall.Seconds(), "CPU time": large.cpu.Seconds() / small.cpu.Seconds(),
		"memory": large.peakMiB / small.peakMiB, "the state file": large.stateKiB / small.stateKiB,
	} {
		if growth > allowed {
			b.Errorf("from %d to %d hosts, %s grew %.1f times", small.hosts, large.hosts, name, growth)
		}
	}
}

// up fails unless the run succeeds. The simulated Docker refuses every change.
func (s *simulatedSite) up(b *testing.B, args ...string) scaleRun {
	for _, h := range s.hosts {
		h.logins.Store(0)
	}
	var output bytes.Buffer
	command := exec.CommandContext(b.Context(), harness.Binary(), append([]string{"up"}, args...)...)
	command.Dir, command.Env, command.Stdout, command.Stderr = s.dir, []string{"HOME=" + s.dir}, &output, &output
	began := time.Now()
	harness.NoError(b, command.Start())
	peak := watchPeakMiB(command.Process.Pid)
	err := command.Wait()
	run := scaleRun{hosts: len(s.hosts), wall: time.Since(began), peakMiB: peak()}
	if err != nil {
		b.Fatalf("rke up %s: %v\n%s", strings.Join(args, " "), err, output.Bytes()[:min(output.Len(), 4000)])
	}
	state, err := os.Stat(filepath.Join(s.dir, "cluster.rkestate"))
	harness.NoError(b, err)
	run.cpu = command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	run.stateKiB = float64(state.Size()) / 1024
	unread := func(h *simulatedHost) bool { return h.logins.Load() == 0 }
	run.contacted = len(slices.DeleteFunc(slices.Clone(s.hosts), unread))
	return run
}

// watchPeakMiB reads the kernel's high-water mark until the process is gone. The figure that
// wait(2) gives would include the memory of this process, which holds all the hosts.
func watchPeakMiB(pid int) (result func() float64) {
	stop, peak := make(chan struct{}), make(chan float64)
	go func() {
		ticker := time.NewTicker(5 * time.Millisecond)
		defer ticker.Stop()
		for kib := 0.0; ; {
			select {
			case <-ticker.C:
				status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // empty once it has exited
				if _, rest, ok := strings.Cut(string(status), "VmHWM:"); ok {
					_, _ = fmt.Sscan(rest, &kib)
				}
			case <-stop:
				peak <- kib / 1024
				return
			}
		}
	}()
	return func() float64 { close(stop); return <-peak }
}
