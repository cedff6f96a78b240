package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// oneNode takes one line, so that what a test adds begins on line 2.
const oneNode = "nodes: [{address: 192.0.2.1, user: u, role: [controlplane, etcd, worker]}]\n"

func clean(t testing.TB, text string) *Cluster {
	t.Helper()
	c, report := Parse([]byte(text))
	if len(report.Errors)+len(report.Warnings) > 0 {
		t.Fatalf("got %+v", report)
	}
	return c
}

func mentions(problems []Problem, line int, text string) bool {
	return slices.ContainsFunc(problems, func(p Problem) bool {
		return p.Line == line && strings.Contains(p.Message, text)
	})
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

const sample = `# café
ssh_agent_auth: true
nodes:
  - address: 192.0.2.1
    port: 2222
    user: u
    role: [controlplane, etcd]
  - address: 192.0.2.2
    user: u
    role: [worker]
network:
  plugin: canal
  mtu: 1400
addons: |
  kind: A
  b: é
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(sample, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sample) }
	for name, text := range map[string]string{
		"CRLF":           with("\n", "\r\n"),
		"CR":             with("\n", "\r"),
		"BOM":            "\uFEFF" + sample,
		"PowerShell":     utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":       utf16(unicode.BigEndian, unicode.UseBOM),
		"yes":            with("true", "Yes"),
		"quoted":         with("true", `"true"`, "1400", `"1400"`, "2222", `"2222"`),
		"lone role":      with("[worker]", "Worker", "[controlplane, etcd]", "control-plane, etcd"),
		"case":           with("canal", "Canal"),
		"document marks": "---\n" + sample + "---\n",
		"anchors":        "x-login: &login {user: u}\n" + with("user: u", "<<: *login"),
		"blanks": sample +
			"dns: null\nprefix_path: \"\"\nservices: {etcd: {snapshot: null, uid: 0, extra_args: {}, extra_env: []}}\n",
	} {
		t.Run(name, func(t *testing.T) { same(t, clean(t, text), clean(t, sample)) })
	}
	for _, order := range []unicode.Endianness{unicode.BigEndian, unicode.LittleEndian} {
		_, report := Parse([]byte(utf16(order, unicode.IgnoreBOM)))
		same(t, report.Errors, []Problem{{0, "the file is UTF-16 without a byte order mark; save it as UTF-8"}})
	}
}

func TestTextStaysAsWritten(t *testing.T) {
	c := clean(t, oneNode+`
services:
  kubelet: {extra_args: {provider-id: 1.10, cert-dir: yes, max-pods: 0755, config: ~, lock-file: "$(x); 'y'"}}
ingress: {extra_volumes: [{mode: 0644, optional: yes, name: "1"}]}
cloud_provider: {name: external, vsphereCloudProvider: {global: {user: 007, password: yes, port: 443}}}
`)
	same(t, c.Services.Kubelet.ExtraArgs, map[string]string{
		"provider-id": "1.10", "cert-dir": "yes", "max-pods": "0755", "config": "", "lock-file": "$(x); 'y'",
	})
	same(t, c.Ingress.ExtraVolumes, []map[string]any{{"mode": int64(0o644), "optional": true, "name": "1"}})
	same(t, c.CloudProvider.VSphere, map[string]any{
		"global": map[string]any{"user": "007", "password": "yes", "port": int64(443)},
	})
}

func TestRepeatedKeysMergeAsInRKE1(t *testing.T) {
	c, report := Parse([]byte(oneNode + `services: {kubelet: {extra_args: {port: 1, v: 1}, extra_env: [A=1]}}
services: {kubelet: {extra_args: {v: 2}, extra_env: [B=2]}}
`))
	same(t, report, Report{Warnings: []Problem{{3, `the key "services" is repeated from line 2; the two are merged`}}})
	same(t, c.Services.Kubelet.Service, Service{
		ExtraArgs: map[string]string{"port": "1", "v": "2"}, ExtraEnv: []string{"B=2"},
	})
}

func TestAnAliasIsNotChangedByItsUsers(t *testing.T) {
	c := clean(t, `x: &base {user: u, role: [etcd, controlplane, worker], labels: {a: "1"}}
nodes:
  - {<<: *base, address: a, labels: {b: "2"}}
  - {<<: *base, address: b, role: worker}
`)
	same(t, c.Nodes[0].Labels, map[string]string{"a": "1", "b": "2"})
	same(t, c.Nodes[1].Labels, map[string]string{"a": "1"})
	same(t, c.Nodes[1].Role, []string{RoleWorker})
}

func TestDefaults(t *testing.T) {
	c := clean(t, `ssh_key_path: k
ssh_cert_path: c
nodes:
  - {address: A.example.com, user: u, role: [etcd, controlplane, worker]}
  - {address: "[2001:db8::1]", hostname_override: B, user: u, role: worker, ssh_key_path: own}
upgrade_strategy: {drain: true}
network: {plugin: flannel, flannel_network_provider: {iface: eth1}}
`)
	same(t, c.Nodes, []Node{
		{
			Address: "A.example.com", InternalAddress: "A.example.com", HostnameOverride: "a.example.com", User: "u",
			Role: []string{"etcd", "controlplane", "worker"}, DockerSocket: defaultDockerSocket, SSHKeyPath: "k",
			SSHCertPath: "c",
		},
		{
			Address: "2001:db8::1", InternalAddress: "2001:db8::1", HostnameOverride: "b", User: "u",
			Role: []string{"worker"}, DockerSocket: defaultDockerSocket, SSHKeyPath: "own",
		},
	})
	same(t, c.UpgradeStrategy.NodeDrainInput, NodeDrainInput{IgnoreDaemonSets: true, GracePeriod: -1, Timeout: 120})
	same(t, c.Network.Options, map[string]string{"flannel_iface": "eth1"})
	same(t, c.Pinned(), Pinned{NetworkPlugin: PluginFlannel})
	same(t, c.Services.KubeAPI.AuditLog.Enabled, true)
	unaudited := clean(t, oneNode+"services: {kube-api: {audit_log: {enabled: false}}}")
	same(t, unaudited.Services.KubeAPI.AuditLog.Enabled, false)
}

func TestLocalNeedsNoNodes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cluster.yml")
	if err := os.WriteFile(path, []byte("cluster_name: here\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c, report, err := LoadLocal(path)
	if err != nil {
		t.Fatal(err)
	}
	same(t, report, Report{})
	want := Local(nil)
	want.ClusterName = "here"
	same(t, c, want)
	same(t, c.Nodes[0].Name(), "localhost")
}

func manyNodes(count int) []byte {
	text := []byte(strings.Replace(oneNode, " [{", "\n  - {", 1))
	text = append(text[:len(text)-2], '\n')
	for i := 1; i < count; i++ {
		text = fmt.Appendf(text,
			"  - address: 10.0.%d.%d\n    user: u\n    role: [worker]\n    labels: {zone: a}\n", i/250, i%250)
	}
	return text
}

func TestLimits(t *testing.T) {
	same(t, len(clean(t, string(manyNodes(MaxNodes))).Nodes), MaxNodes)
	laughs := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for name, test := range map[string]struct{ text, want string }{
		"nodes":           {string(manyNodes(MaxNodes + 1)), "limit of 5000"},
		"size":            {strings.Repeat("#", MaxFileSize+1), "limit of 4 MiB"},
		"nesting":         {"a: " + strings.Repeat("[", 70) + strings.Repeat("]", 70), "limit of 64 levels"},
		"endless nesting": {"a: " + strings.Repeat("[", 100_000), "limit of 64 levels"},
		"cycle":           {"a: &a [*a]", "refers to itself"},
		"aliases":         {laughs, "limit of 500000"},
		"aliases of long text": {
			"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 70) + "]", "64 MiB",
		},
	} {
		_, report := Parse([]byte(test.text))
		if len(report.Errors) != 1 || !strings.Contains(report.Errors[0].Message, test.want) {
			t.Errorf("%s: got %v", name, report.Errors)
		}
	}
	_, report := Parse([]byte("nodes:\n" + strings.Repeat("- {}\n", 2000)))
	same(t, report.Errors[maxProblems:], []Problem{{0, "there are more problems; only 1000 are listed"}})
}

func BenchmarkParse(b *testing.B) {
	for _, count := range []int{50, 500, 5000} {
		data := manyNodes(count)
		b.Run(fmt.Sprint(count, " nodes"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Parse(data)
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	for _, test := range append(errorCases(), warningCases()...) {
		f.Add([]byte(test.file()))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, report := Parse(data)
		if len(report.Errors) > 0 {
			return
		}
		for _, n := range c.Nodes {
			if !isHost(n.Address) || !isHost(n.InternalAddress) || len(n.Role) == 0 {
				t.Errorf("accepted the node %+v", n)
			}
		}
		if resolved, err := c.Redacted().Resolve(Pinned{}); err == nil {
			for _, image := range resolved.ImageList() {
				if !isImage(image) {
					t.Errorf("accepted the image %q", image)
				}
			}
		}
	})
}
