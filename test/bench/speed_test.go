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

// The versions of the comparison are those for which conda-forge has kubeadm.
const earlier, version = "v1.33.4", "v1.34.3"

// inRounds gives the contenders turns, ROUNDS times, and prints each operation beside the peers.
func inRounds(b *testing.B, peers []string, round func(*timings)) {
	rounds, err := strconv.Atoi(os.Getenv("ROUNDS"))
	if err != nil {
		rounds = 3
	}
	times := &timings{runs: map[string][]time.Duration{}}
	for range rounds {
		round(times)
	}
	for _, name := range times.names {
		median := times.median(name).Seconds()
		fmt.Printf("%-30s %7.2f s", name, median)
		for _, peer := range peers {
			if len(times.runs[peer]) > 0 {
				fmt.Printf("  %6.3f × %s", median/times.median(peer).Seconds(), peer)
			}
		}
		for _, took := range times.runs[name] {
			fmt.Printf("  %.2f", took.Seconds())
		}
		fmt.Println()
	}
}

// BenchmarkSpeed times each operation on three all-role hosts, beside the floor and kubeadm.
func BenchmarkSpeed(b *testing.B) {
	inRounds(b, []string{"floor", "kubeadm"}, func(times *timings) {
		b.Run("floor", func(b *testing.B) {
			_, result := harness.NewLab(b, 3).ByHand(b, version)
			times.add("floor", printedTime(b, result))
		})
		b.Run("kubeadm", func(b *testing.B) {
			_, result := harness.NewLab(b, 3).Kubeadm(b, version)
			times.add("kubeadm", printedTime(b, result))
		})
		b.Run("rke", func(b *testing.B) { timeOperations(b, times) })
	})
}

// BenchmarkFirstUp is for the spread of many rounds.
func BenchmarkFirstUp(b *testing.B) {
	inRounds(b, nil, func(times *timings) {
		b.Run("rke", func(b *testing.B) {
			times.run(b, harness.NewLab(b, 3).Cluster(b, threeHosts(version)), "first up", "up")
		})
	})
}

// BenchmarkUpgrade times one minor, while a client writes through whichever API server answers.
func BenchmarkUpgrade(b *testing.B) {
	inRounds(b, []string{"kubeadm"}, func(times *timings) {
		b.Run("kubeadm", func(b *testing.B) {
			lab := harness.NewLab(b, 3)
			kube, _ := lab.Kubeadm(b, earlier)
			writer := kube.StartWriter(b, 1, 2, 3)
			_, result := lab.Kubeadm(b, version, "upgrade")
			times.add("kubeadm", printedTime(b, result))
			times.add("kubeadm's longest stall", writer.Stop().LongestGap)
		})
		b.Run("rke", func(b *testing.B) {
			c := harness.NewLab(b, 3).Cluster(b, threeHosts(earlier))
			harness.Run(b, c.Command("up")).Must(b)
			c.Configure(b, threeHosts(version))
			if os.Getenv("SHOW_LOGS") != "" {
				fmt.Print(harness.Run(b, c.Command("plan")).Stdout)
			}
			writer := c.StartWriter(b, 1, 2, 3)
			times.run(b, c, "upgrade", "up")
			times.add("longest stall", writer.Stop().LongestGap)
		})
	})
}

func threeHosts(version string) harness.Config {
	file := harness.AllRolesOn(harness.PlainFlannel, 1, 2, 3)
	file.Version = version
	return file
}

// printedTime leaves out what a script does before it starts its clock.
func printedTime(b *testing.B, result harness.Result) time.Duration {
	printed := regexp.MustCompile(`([\d.]+s) DNS ready`).FindStringSubmatch(result.Stdout)
	if printed == nil {
		b.Fatalf("no time was printed:\n%s", result.Output)
	}
	took, err := time.ParseDuration(printed[1])
	harness.NoError(b, err)
	return took
}

func (t *timings) run(b *testing.B, c *harness.Cluster, name string, args ...string) {
	result := harness.Run(b, c.Command(append([]string{"--debug"}, args...)...)).Must(b)
	if t.add(name, result.Took); os.Getenv("SHOW_LOGS") != "" {
		fmt.Printf("%s: %s\n%s", name, result.Took, result.Output)
	}
}

func timeOperations(b *testing.B, times *timings) {
	lab := harness.NewLab(b, 4)
	four := threeHosts(version)
	c := lab.Cluster(b, four)
	four.Nodes = append(four.Nodes, harness.Nodes(harness.Worker, 4)...)
	run := func(name string, args ...string) { times.run(b, c, name, args...) }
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

	// A kubelet that finds its Node still Ready reports the network only at its next tick, 10 s later.
	lab.Host(1).Wipe(b)
	c.Via(2).Kubectl(b, "wait", "--for=condition=Ready=Unknown", "--timeout=3m", "node/node1")
	run("the same, once it is NotReady", "up")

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
