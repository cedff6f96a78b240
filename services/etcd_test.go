package services

import (
	"slices"
	"strings"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/rke1test"
)

func TestEtcdForms(t *testing.T) {
	steady := components(t, inputFor(resolved(t, threeRoles), mainNode))[machine.Etcd].Container
	const alone = "etcd-main=https://192.0.2.2:2380"
	for _, test := range []struct {
		container machine.Container
		want      []any
	}{
		{Founder(steady, "t"), []any{FormFounder, true, "new", alone, "t"}},
		{Joiner(steady, "a=x,b=y"), []any{FormJoiner, true, "existing", "a=x,b=y", ""}},
		{steady, []any{FormSteady, false, "existing", alone, ""}},
	} {
		c := test.container
		got := []any{c.Labels[machine.FormLabel], c.RunOnce}
		for _, flag := range []string{"initial-cluster-state", "initial-cluster", "initial-cluster-token"} {
			value, _ := Flag(c, flag)
			got = append(got, value)
		}
		expect(t, "form", got, test.want)
	}
}

func TestEtcdIdentityIsNotTheUsers(t *testing.T) {
	for _, extra := range []config.Service{
		{ExtraArgs: map[string]string{"force-new-cluster": "true"}},
		{ExtraEnv: []string{"ETCD_INITIAL_CLUSTER_STATE=new"}},
	} {
		in := inputFor(resolved(t, threeRoles), etcdOnly)
		in.Cluster.Services.Etcd.Service = extra
		if _, err := Components(in); err == nil || !strings.Contains(err.Error(), "membership") {
			t.Errorf("%+v: got %v", extra, err)
		}
	}
}

func TestEtcdDirs(t *testing.T) {
	type args = map[string]string
	for name, test := range map[string]struct {
		extra config.Service
		want  machine.EtcdDirs // zero for a refusal
	}{
		"default": {want: machine.EtcdDirs{Data: "/p/var/lib/etcd", WAL: "/p/var/lib/etcd/member/wal"}},
		"nested binds": {config.Service{
			ExtraArgs:  args{"data-dir": "/var/lib/rancher/etcd/data", "wal-dir": "/var/lib/rancher/etcd/wal/dir"},
			ExtraBinds: []string{"/a:/var/lib/rancher/etcd/data", "/b/:/var/lib/rancher/etcd/wal/:z"},
		}, machine.EtcdDirs{Data: "/a", WAL: "/b/dir"}},
		"our bind replaced": {config.Service{ExtraBinds: []string{"/a:/var/lib/rancher/etcd"}},
			machine.EtcdDirs{Data: "/a", WAL: "/a/member/wal"}},
		"variable": {config.Service{ExtraEnv: []string{"ETCD_DATA_DIR=/d/e"}, ExtraBinds: []string{"/a:/d"}},
			machine.EtcdDirs{Data: "/a/e", WAL: "/a/e/member/wal"}},
		"flag beats variable": {config.Service{
			ExtraArgs: args{"data-dir": "/d"}, ExtraEnv: []string{"ETCD_DATA_DIR=/x"}, ExtraBinds: []string{"/a:/d"},
		}, machine.EtcdDirs{Data: "/a", WAL: "/a/member/wal"}},
		"beside the bind": {extra: config.Service{ExtraArgs: args{"data-dir": "/var/lib/rancher/etcd2"}}},
		"log on no bind":  {extra: config.Service{ExtraArgs: args{"wal-dir": "/wal"}}},
		"named volume":    {extra: config.Service{ExtraBinds: []string{"data:/var/lib/rancher/etcd"}}},
	} {
		var c config.Cluster
		c.Services.Etcd.Service = test.extra
		got, err := EtcdDirsFor(&c, "/p")
		if got != test.want || (err != nil) != (test.want == machine.EtcdDirs{}) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, test.want)
		}
	}
}

func TestRKE1sContainersAreUnderstood(t *testing.T) {
	rke1test.Clusters(t, testRKE1sContainersAreUnderstood)
}

func testRKE1sContainersAreUnderstood(t *testing.T, rke1 rke1test.Cluster) {
	instances := map[string]machine.Instance{}
	for _, c := range rke1.Containers("node1") {
		instances[c.Name[1:]] = machine.Instance{Container: machine.Container{
			Entrypoint: c.Config.Entrypoint, Args: c.Config.Cmd, Env: c.Config.Env, Binds: c.HostConfig.Binds,
		}}
	}
	dirs, err := EtcdDirsOf(instances[machine.Etcd].Container)
	prefix, _ := PrefixOf(instances)
	expect(t, "directories, prefix and error", []any{dirs, prefix, err},
		[]any{machine.EtcdDirs{Data: "/var/lib/etcd", WAL: "/var/lib/etcd/member/wal"}, "/", nil})
}

func TestPrefix(t *testing.T) {
	kubelet := components(t, everything(t))[machine.Kubelet].Container
	prefix, _ := PrefixOf(map[string]machine.Instance{machine.Kubelet: {Container: kubelet}})
	_, found := PrefixOf(nil)
	expect(t, "ours, none, and Flatcar's",
		[]any{prefix, found, DefaultPrefix(machine.Engine{OperatingSystem: "Flatcar Container Linux by Kinvolk"})},
		[]any{"/opt/k8s", false, "/opt/rke"})
}

func TestEtcdRestore(t *testing.T) {
	c := EtcdRestore(everything(t), "/snapshots/a b.db", "t", 1000, false)
	expect(t, "binds", c.Binds, []string{"/opt/k8s/var/lib/etcd:/data", "/snapshots:/backup:ro"})
	for _, arg := range []string{
		"/backup/a b.db", "--bump-revision=1000", "--mark-compacted=true", "--initial-cluster-token=t",
	} {
		if !slices.Contains(c.Args, arg) {
			t.Errorf("%q is not among %q", arg, c.Args)
		}
	}
}
