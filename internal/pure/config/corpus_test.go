package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rke/internal/tools/shareddir"
)

func TestCorpus(t *testing.T) {
	dir := shareddir.Path(t, "corpus")
	table, err := os.ReadFile(filepath.Join(dir, "expected.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	// By the file's number: every reason for which it is refused. The others are accepted.
	refused := map[string][]string{
		"04": {"1.20 is not supported"},
		"06": {"1.19 is not supported", "aws is an in-tree"},
		"08": {"azure is an in-tree"},
		"09": {"Initializers is gone"},
		"12": {"1.22 is not supported"},
		"17": {"EphemeralContainers is gone"},
		"18": {"1.17 is not supported", "pod-eviction-timeout is gone"},
		"19": {"1.19 is not supported"},
		"20": {"1.24 is not supported"},
		"21": {"no node is listed", "1.10 is not supported", "MountPropagation is gone", "allow-privileged is gone"},
		"24": {"1.12 is not supported"},
		"25": {"1.15 is not supported", "pod-eviction-timeout is gone"},
	}
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		name, counts, _ := strings.Cut(row, "\t")
		t.Run(name, func(t *testing.T) {
			c, report, err := Load(filepath.Join(dir, name))
			if err != nil {
				t.Fatal(err)
			}
			count := func(has func(Node) bool) int {
				return len(slices.DeleteFunc(slices.Clone(c.Nodes), func(n Node) bool { return !has(n) }))
			}
			same(t, fmt.Sprintf("%d\t%d\t%d\t%d", len(c.Nodes), count(Node.IsEtcd), count(Node.IsControlPlane), count(Node.IsWorker)), counts)
			others := report.Errors
			for _, reason := range refused[name[:2]] {
				before := len(others)
				if others = slices.DeleteFunc(others, func(p Problem) bool { return strings.Contains(p.Message, reason) }); len(others) == before {
					t.Errorf("not refused for %q", reason)
				}
			}
			if len(others) > 0 {
				t.Errorf("refused for %v", others)
			}
		})
	}
}

func TestReadsTheConfigInRKE1State(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(shareddir.Path(t, "rke1-fixture"), "cluster.rkestate"))
	if err != nil {
		t.Fatal(err)
	}
	var state struct{ CurrentState struct{ RKEConfig Cluster } }
	if err := json.Unmarshal(data, &state); err != nil {
		t.Fatal(err)
	}
	c := state.CurrentState.RKEConfig
	same(t, c.Nodes[2].Name(), "node3")
	same(t, c.Pinned(), Pinned{
		KubernetesVersion: "v1.31.4-rancher1-1", NetworkPlugin: PluginFlannel, DNSProvider: DNSCoreDNS,
		MonitoringProvider: ProviderNone, IngressProvider: ProviderNone, ClusterCIDR: defaultClusterCIDR,
		ServiceCIDR: defaultServiceCIDR, ClusterDNS: "10.43.0.10", ClusterDomain: defaultClusterDomain, PrefixPath: "/",
	})
}
