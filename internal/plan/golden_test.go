package plan_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func checkGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name+".golden")
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
		t.Errorf("%s (%v); run with -update if this is meant (-want +got):\n%s", path, err, diff)
	}
}

func TestGoldenPlans(t *testing.T) {
	t.Parallel()
	for _, s := range []situation{
		{name: "first-install", nodes: three},
		{name: "first-install-split", nodes: "n1:e n2:c n3:w"},
		{name: "nothing-to-do", cluster: three},
		{name: "add-worker", cluster: three, nodes: three + " n4:w"},
		{name: "remove-worker", cluster: workers, nodes: "n1:ec n2:w n3:w n4:w"},
		{name: "wiped-first-node", cluster: three, setUp: func(o *operator) { o.server("n1").wipe() }},
		{name: "swap-dead-member", cluster: three, nodes: "n2:ecw n3:ecw n4:ecw", setUp: down("n1")},
		{name: "three-to-one", cluster: three, nodes: "n1:w n2:w n3:ecw"},
		{name: "upgrade", cluster: three, setUp: version("v1.34.9")},
		{name: "etcd-flag", cluster: three, setUp: argument("etcd", "snapshot-count: 5")},
		{name: "encrypt", cluster: three, setUp: func(o *operator) { o.file.encrypt = true }},
		{name: "restore", cluster: three, setUp: (*operator).beginRestore},
		{name: "kubelet-flag-with-drain", cluster: workers, setUp: func(o *operator) {
			o.file.strategy, o.file.args["kubelet"] = "drain: true", "v: 3"
		}},
		{name: "rotate-ca", cluster: three, setUp: func(o *operator) { o.request.Rotation = &plan.Rotation{CA: true} }},
		{name: "lost-quorum", cluster: three, setUp: func(o *operator) { down("n1")(o); down("n2")(o) }},
	} {
		t.Run(s.name, func(t *testing.T) {
			o := newOperator(t, s.nodes)
			if s.cluster != "" {
				o = withCluster(t, s.cluster)
			}
			if s.nodes != "" {
				o.file.nodes = strings.Fields(s.nodes)
			}
			if s.setUp != nil {
				s.setUp(o)
			}
			predicted := o.dryRun()
			checkGolden(t, "plan-"+s.name, strings.Join(append(predicted.transcript, predicted.problems...), "\n")+"\n")
		})
	}
}

const goldenNodes = `nodes:
- {address: 192.0.2.1, hostname_override: all, user: u, role: [etcd, controlplane, worker]}
- {address: 192.0.2.2, internal_address: 198.51.100.2, hostname_override: etcd, user: u, role: [etcd]}
- {address: 192.0.2.3, hostname_override: worker, user: u, role: [worker], labels: {a: b}}
`

// A digest that changes restarts that component in every running cluster.
func TestGoldenDigests(t *testing.T) {
	t.Parallel()
	content, err := os.ReadFile("../pure/record/testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	saved, err := record.Decode(content)
	if err != nil {
		t.Fatal(err)
	}
	settings := map[string]string{
		"prefix":   "prefix_path: /opt/rke",
		"registry": "private_registries: [{url: 'registry.test:5000', user: u, password: p, is_default: true}]",
		"audit":    "services: {kube-api: {audit_log: {enabled: true}, event_rate_limit: {enabled: true}}}",
		"extras": "services: {etcd: {uid: 52034, extra_env: [A=b]}, " +
			"kubelet: {extra_binds: ['/a:/b'], extra_args: {v: 3}}}",
		"s3": "services: {etcd: {backup_config: {s3backupconfig: {bucket_name: b, endpoint: s3.test}}}}",
	}
	for name := range settings {
		settings[name] += "\nkubernetes_version: v1.34.3"
	}
	for _, v := range []string{"v1.31.4", "v1.32.3", "v1.33.4", "v1.34.3", "v1.35.4", "v1.36.3", "v1.37.2"} {
		settings[v] = "kubernetes_version: " + v
	}
	var got strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		for _, h := range renderedHosts(t, saved, goldenNodes+settings[name]) {
			for _, component := range slices.Sorted(maps.Keys(h.Want.Components)) {
				fmt.Fprintln(&got, name, h.Name(), component, h.Want.Components[component].Digest)
			}
		}
	}
	checkGolden(t, "digests", got.String())
}

func renderedHosts(t *testing.T, saved record.Record, text string) []*plan.Host {
	file, report := config.Parse([]byte(text))
	resolved, err := file.Resolve(config.Pinned{})
	if err != nil || report.Err("cluster.yml") != nil {
		t.Fatal(err, report.Err("cluster.yml"))
	}
	saved.EtcdVersion = ""
	w := &plan.World{Request: plan.Request{AgentVersions: map[string]string{"amd64": "v2.0.0"}}}
	w.SetRecord(saved, nil)
	w.SetConfig(resolved)
	for _, h := range w.Hosts {
		h.Unreachable, h.Prefix = "", resolved.PrefixPath
		h.Engine = machine.Engine{Arch: "amd64", RootDir: "/var/lib/docker", CgroupDriver: "systemd", CgroupV2: true}
		h.Disk.System = machine.System{Systemd: true, ContainerdPath: "/usr/bin/containerd"}
		if w.Render(h); h.Want.Err != nil {
			t.Fatal(h.Want.Err)
		}
	}
	return w.Hosts
}
