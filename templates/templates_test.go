package templates

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"rke/internal/pure/config"
	"rke/internal/tools/rke1test"
	"rke/internal/tools/shareddir"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func resolved(t *testing.T, settings string) *config.Cluster {
	t.Helper()
	c, report := config.Parse([]byte(`
kubernetes_version: v1.34.3
nodes:
  - {address: 192.0.2.1, user: rke, role: [controlplane, etcd, worker]}
  - {address: 192.0.2.2, user: rke, role: [worker]}
` + settings))
	if err := report.Err("cluster.yml"); err != nil {
		t.Fatal(err)
	}
	return must(c.Resolve(config.Pinned{}))
}

func TestGolden(t *testing.T) {
	tuned := string(must(os.ReadFile("testdata/tuned.yml")))
	for name, in := range map[string]Input{
		"default": {Cluster: resolved(t, ""), Facts: Facts{KubeletServingCerts: true}},
		"tuned":   {Cluster: resolved(t, tuned), Facts: Facts{SharedNodeIdentity: true}},
	} {
		var got strings.Builder
		for _, addon := range must(Render(in)) {
			for _, o := range addon.Objects {
				got.WriteString("---\n" + string(must(yaml.Marshal(o.Object))))
			}
		}
		path := "testdata/" + name + ".golden"
		if *update {
			if err := os.WriteFile(path, []byte(got.String()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(string(must(os.ReadFile(path))), got.String()); diff != "" {
			t.Errorf("%s (-want +got; -update rewrites it):\n%s", path, diff)
		}
	}
}

func TestNetworkRangesMTUAndRegistry(t *testing.T) {
	t.Run("own", func(t *testing.T) { testNetworkRangesMTUAndRegistry(t, rke1test.Calico) })
	t.Run("real", func(t *testing.T) {
		dir := shareddir.Path(t, "manifests", "calico-v3.32.1")
		testNetworkRangesMTUAndRegistry(t, func(plugin string) []byte {
			return must(os.ReadFile(filepath.Join(dir, plugin+".yaml")))
		})
	})
}

func testNetworkRangesMTUAndRegistry(t *testing.T, manifest func(plugin string) []byte) {
	const mirror = "private_registries: [{url: mirror.example, is_default: true}]\n"
	for plugin, parts := range map[string][]string{
		"flannel": {`"IPv6Network": "fd00:42::/56"`, `"mtu": 1400`},
		"canal":   {`"Network": "10.50.0.0/16"`, `veth_mtu: "1400"`, "status.hostIP"},
		"calico":  {"value: 10.50.0.0/16", "value: fd00:42::/56", "assign_ipv6", `veth_mtu: "1400"`},
	} {
		t.Run(plugin, func(t *testing.T) {
			in := Input{Cluster: resolved(t, mirror+"network: {plugin: "+plugin+"}")}
			in.Cluster.Network.MTU, in.Cluster.Services.KubeController.ClusterCIDR = 1400, "10.50.0.0/16"
			if plugin != "canal" {
				in.Cluster.Services.KubeController.ClusterCIDR += ",fd00:42::/56"
			}
			if plugin != "flannel" {
				in.Downloads = map[string][]byte{Network: manifest(plugin)}
			}
			var text string
			for _, o := range must(Render(in))[1].Objects {
				if o.GetKind() != "CustomResourceDefinition" {
					text += string(must(yaml.Marshal(o.Object)))
				}
				cni, ok, _ := unstructured.NestedString(o.Object, "data", "cni_network_config")
				if ok && !json.Valid([]byte(strings.ReplaceAll(cni, "__CNI_MTU__", "0"))) {
					t.Errorf("not JSON: %s", cni)
				}
			}
			for _, part := range parts {
				if !strings.Contains(text, part) {
					t.Errorf("no %s", part)
				}
			}
			if strings.Count(text, " image: ") != strings.Count(text, " image: mirror.example/") {
				t.Error("an image comes from another registry")
			}
		})
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	type options = map[string]string
	for key, spoil := range map[string]func(*config.Cluster){
		"dns.upstreamnameservers": func(c *config.Cluster) { c.DNS.UpstreamNameservers = []string{"192.0.2.1 {\n}"} },
		"dns.stubdomains": func(c *config.Cluster) {
			c.DNS.StubDomains = map[string][]string{"a b": {"192.0.2.1"}}
		},
		"dns.hosts":            func(c *config.Cluster) { c.DNS.Hosts = map[string]string{"a": "fe80::1%}"} },
		"dns.reversecidrs":     func(c *config.Cluster) { c.DNS.ReverseCIDRs = []string{"{$HOME}"} },
		"dns.provider":         func(c *config.Cluster) { c.DNS.Provider = config.DNSKubeDNS },
		"flannel_backend_type": func(c *config.Cluster) { c.Network.Options = options{"flannel_backend_type": "udp"} },
		"flannel_backend_port": func(c *config.Cluster) {
			c.Network.Options = options{"flannel_backend_port": "65536"}
		},
		"proxy-body-size":    func(c *config.Cluster) { c.Ingress.Options = options{"proxy-body-size": "large"} },
		"ingress.extra_envs": func(c *config.Cluster) { c.Ingress.ExtraEnvs = []map[string]any{{"value": 1}} },
	} {
		c := resolved(t, "")
		spoil(c)
		if _, err := Render(Input{Cluster: c}); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestDNSReplicas(t *testing.T) {
	usual := resolved(t, "").DNS.LinearAutoscalerParams
	for _, test := range []struct {
		params               config.Autoscaler
		workers, cores, want int
	}{
		{usual, 0, 0, 1}, {usual, 1, 4, 1}, {usual, 2, 8, 2}, {usual, 9, 36, 3}, {usual, 3, 600, 5},
		{config.Autoscaler{Min: 4}, 100, 0, 4},
		{config.Autoscaler{NodesPerReplica: 1, Max: 5}, 100, 0, 5},
	} {
		if got := dnsReplicas(test.params, test.workers, test.cores); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func TestScaleDNSMatchesRenderingAndLeavesItsInputAlone(t *testing.T) {
	c := resolved(t, "dns: {linear_autoscaler_params: {cores_per_replica: 4, min: 1}}")
	before, want := must(Render(Input{Cluster: c})), must(Render(Input{Cluster: c, Facts: Facts{WorkerCores: 18}}))
	got, changed := ScaleDNS(before, c, 18)
	if diff := cmp.Diff(want, got); diff != "" || !changed {
		t.Errorf("changed is %t, and the difference from rendering is:\n%s", changed, diff)
	}
	if !cmp.Equal(before, must(Render(Input{Cluster: c}))) {
		t.Error("the input was altered")
	}
	if _, changed := ScaleDNS(got, c, 20); changed {
		t.Error("20 cores need no more replicas than 18")
	}
}
