package config

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"rke/internal/tools/rke1test"
)

func TestCorpus(t *testing.T) { rke1test.Corpora(t, testCorpus) }

func testCorpus(t *testing.T, files []rke1test.File) {
	// Every reason for which a file is refused, by its name or a real file's number. The others are accepted.
	refused := map[string][]string{
		"azure.yml":    {"azure is an in-tree"},
		"no_nodes.yml": {"no node is listed", "1.13 is not supported"},
		"old_aws.yml":  {"1.21 is not supported", "aws is an in-tree"},
		"removed_flags.yml": {
			"Initializers is not", "pod-eviction-timeout is not", "allow-privileged is not",
			"EphemeralContainers is not", "MountPropagation is not",
		},

		"04": {"1.20 is not supported"},
		"06": {"1.19 is not supported", "aws is an in-tree"},
		"08": {"azure is an in-tree"},
		"09": {"Initializers is not"},
		"12": {"1.22 is not supported"},
		"17": {"EphemeralContainers is not"},
		"18": {"1.17 is not supported", "pod-eviction-timeout is not"},
		"19": {"1.19 is not supported"},
		"20": {"1.24 is not supported"},
		"21": {"no node is listed", "1.10 is not supported", "MountPropagation is not", "allow-privileged is not"},
		"24": {"1.12 is not supported"},
		"25": {"1.15 is not supported", "pod-eviction-timeout is not", "docker-root is not"},
	}
	for _, file := range files {
		t.Run(file.Name, func(t *testing.T) {
			c, report, err := Load(file.Path)
			if err != nil {
				t.Fatal(err)
			}
			count := func(has func(Node) bool) int {
				return len(slices.DeleteFunc(slices.Clone(c.Nodes), func(n Node) bool { return !has(n) }))
			}
			etcd, controlPlane, workers := count(Node.IsEtcd), count(Node.IsControlPlane), count(Node.IsWorker)
			same(t, fmt.Sprintf("%d\t%d\t%d\t%d", len(c.Nodes), etcd, controlPlane, workers), file.Counts)
			others := report.Errors
			key, _, _ := strings.Cut(file.Name, "-")
			for _, reason := range refused[key] {
				before := len(others)
				others = slices.DeleteFunc(others, func(p Problem) bool { return strings.Contains(p.Message, reason) })
				if len(others) == before {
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
	rke1test.Clusters(t, testReadsTheConfigInRKE1State)
}

func testReadsTheConfigInRKE1State(t *testing.T, rke1 rke1test.Cluster) {
	data, err := os.ReadFile(rke1.StatePath())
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
