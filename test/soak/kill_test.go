//go:build soak

package soak

import (
	"regexp"
	"strings"
	"testing"

	"rke/test/harness"
)

var (
	stepLine = regexp.MustCompile(`\[[a-z]+\] ([A-Z][^:"]+: [^"\n]*)`)
	notAStep = regexp.MustCompile(`^(Wait|Read|Saved|Successfully)`)
)

// TestKillUpAtEachStep shares one cluster between an install, a repair and a move of etcd.
func TestKillUpAtEachStep(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 3)
	c := lab.Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Etcd, 2, 3)...),
		Extra: harness.NoExtras,
	})
	chain := &killChain{Cluster: c}
	var etcd harness.EtcdCluster
	checkSameEtcd := func(t *testing.T, hosts ...int) {
		if now := lab.CheckEtcd(t, hosts...); now.ID != etcd.ID {
			t.Errorf("etcd was cluster %x and is %x", etcd.ID, now.ID)
		}
	}
	harness.PlayScenes(t,
		harness.Scene{Name: "first install", Play: func(t *testing.T) {
			chain.run(t)
			etcd = lab.CheckEtcd(t, 1, 2, 3)
		}},
		harness.Scene{Name: "first-node repair", Play: func(t *testing.T) {
			writer := c.StartWriter(t, 1)
			c.AwaitKubectl(t, "write-", "-n", writer.Namespace, "get", "configmaps")
			lab.Host(1).Wipe(t)
			chain.run(t)
			writer.Check(t)
			checkSameEtcd(t, 1, 2, 3)
		}},
		harness.Scene{Name: "all etcd hosts are replaced", Play: func(t *testing.T) {
			for _, host := range []int{4, 5, 6} {
				lab.Host(host).Start(t)
			}
			writer := c.StartWriter(t, 1)
			c.SetNodes(t, harness.Nodes("controlplane, worker", 1), harness.Nodes(harness.Etcd, 4, 5, 6))
			chain.run(t)
			writer.Check(t)
			checkSameEtcd(t, 4, 5, 6)
			lab.Host(2).CheckCleaned(t)
			lab.Host(3).CheckCleaned(t)
		}},
	)
}

// killChain kills each run as it begins a step that no earlier run began, until one finishes.
type killChain struct {
	*harness.Cluster
	ca string
}

func (k *killChain) run(t *testing.T) {
	begun, kills := map[string]bool{}, 0
	for {
		up := k.Start(t, "up")
		killed := false
		for !killed && up.Prints("\n") {
			killed = len(newSteps(up.Output(), begun)) > 0
		}
		result := up.Kill()
		if !killed {
			result.Must(t)
			break
		}
		kills++
		steps := newSteps(result.Output, begun)
		t.Logf("kill %d after %.1f s at %q", kills, result.Took.Seconds(), steps)
		for _, step := range steps {
			begun[step] = true
		}
		// The very first step makes the CA, and may not have got that far.
		if k.ca != "" || kills > 1 {
			k.checkCA(t)
		}
	}
	if kills == 0 {
		t.Fatal("no run took a step")
	}
	k.checkCA(t)
	k.AwaitNodes(t, k.Hosts("")...)
	k.RKE(t, "plan", "--detailed-exitcode")
	t.Logf("killed up %d times, at %d steps; the last rerun converged with the same CA", kills, len(begun))
}

func (k *killChain) checkCA(t *testing.T) {
	if ca := k.StateCA(t); k.ca == "" {
		k.ca = ca
	} else if ca != k.ca {
		t.Fatal("the CA changed")
	}
}

func newSteps(output string, begun map[string]bool) []string {
	var steps []string
	for _, match := range stepLine.FindAllStringSubmatch(output, -1) {
		step, inSummary := match[1], strings.HasPrefix(match[0], "[summary]")
		if !begun[step] && !notAStep.MatchString(step) && !inSummary {
			steps = append(steps, step)
		}
	}
	return steps
}
