//go:build bench

package bench

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"rke/test/harness"
)

// timings holds each operation's runs, in the order in which operations first ran.
type timings struct {
	names []string
	runs  map[string][]time.Duration
}

func (t *timings) add(name string, took time.Duration) {
	if t.runs[name] == nil {
		t.names = append(t.names, name)
	}
	t.runs[name] = append(t.runs[name], took)
}

func (t *timings) median(name string) time.Duration {
	runs := slices.Sorted(slices.Values(t.runs[name]))
	return (runs[(len(runs)-1)/2] + runs[len(runs)/2]) / 2
}

// BenchmarkSpeed times each operation on three all-role hosts, beside the floor. ROUNDS sets how often.
func BenchmarkSpeed(b *testing.B) {
	rounds, err := strconv.Atoi(os.Getenv("ROUNDS"))
	if err != nil {
		rounds = 3
	}
	times := &timings{runs: map[string][]time.Duration{}}
	for range rounds {
		b.Run("floor", func(b *testing.B) { times.add("floor", timeFloor(b)) })
		b.Run("rke", func(b *testing.B) { timeOperations(b, times) })
	}
	if len(times.runs["floor"]) == 0 {
		return
	}
	fmt.Printf("%-28s %8s %8s  %s\n", "operation", "median", "× floor", "runs (s)")
	for _, name := range times.names {
		var runs []string
		for _, took := range times.runs[name] {
			runs = append(runs, fmt.Sprintf("%.2f", took.Seconds()))
		}
		median := times.median(name).Seconds()
		ratio := median / times.median("floor").Seconds()
		fmt.Printf("%-28s %7.2fs %8.3f  %s\n", name, median, ratio, strings.Join(runs, " "))
	}
}

func timeFloor(b *testing.B) time.Duration {
	_, result := harness.NewLab(b, 3).ByHand(b, "")
	printed := regexp.MustCompile(`([\d.]+s) DNS ready`).FindStringSubmatch(result.Stdout)
	if printed == nil {
		b.Fatalf("by-hand printed no time:\n%s", result.Output)
	}
	took, err := time.ParseDuration(printed[1])
	harness.NoError(b, err)
	return took
}

func timeOperations(b *testing.B, times *timings) {
	lab := harness.NewLab(b, 4)
	three := harness.AllRolesOn(harness.PlainFlannel, 1, 2, 3)
	four := harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1, 2, 3), harness.Nodes(harness.Worker, 4)...),
		Extra: harness.PlainFlannel,
	}
	c := lab.Cluster(b, three)
	run := func(name string, args ...string) {
		result := harness.Run(b, c.Command(append([]string{"--debug"}, args...)...)).Must(b)
		if times.add(name, result.Took); os.Getenv("SHOW_LOGS") != "" {
			fmt.Printf("%s: %s\n%s", name, result.Took, result.Output)
		}
	}
	run("first up", "up")
	for range 3 {
		run("up with nothing to do", "up")
		run("plan", "plan")
		run("status", "status")
	}
	timeFarAway(b, c, times)

	harness.Run(b, c.Command("etcd", "snapshot-save", "--name", "bench")).Must(b)
	run("restore a snapshot", "etcd", "snapshot-restore", "--name", "bench")

	lab.Host(1).Wipe(b)
	run("repair a wiped first node", "up")

	c.WriteConfig(b, four)
	run("add a worker", "up")
}

// timeFarAway reaches the same hosts through relays. The SSH configuration names them, so that
// cluster.yml stays as it is and there is still nothing to do.
func timeFarAway(b *testing.B, c *harness.Cluster, times *timings) {
	var sshConfig strings.Builder
	for _, number := range c.Hosts("") {
		host := c.Lab.Host(number)
		fmt.Fprintf(&sshConfig, "Host %s\n  HostName %s\n", host.Address(), host.StartRelay(b, 100*time.Millisecond))
	}
	c.WriteFile(b, "home/.ssh/config", sshConfig.String())
	for range 3 {
		times.add("nothing to do, 100 ms away", harness.Run(b, c.Command("up")).Must(b).Took)
	}
	c.WriteFile(b, "home/.ssh/config", "")
}
