//go:build linux && e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"rke/internal/pure/record"
	"rke/test/harness"
)

// TestLifecycle builds clusters on the same hosts, one after another and with no reboot between.
// Each part begins on clean hosts, so it can be run alone.
func TestLifecycle(t *testing.T) {
	t.Parallel()
	c := harness.NewLab(t, 3).Workspace(t)
	scene := func(name string, run func(*testing.T, *harness.Cluster)) harness.Scene {
		return harness.Scene{Name: name, Play: func(t *testing.T) { run(t, c) }}
	}
	part := func(name string, scenes ...harness.Scene) harness.Scene {
		return harness.Scene{Name: name, Play: func(t *testing.T) { harness.PlayScenes(t, scenes...) }}
	}
	harness.PlayScenes(t,
		part("three hosts",
			scene("up", buildsThreeHosts),
			scene("a second up changes nothing", secondUpChangesNothing),
			scene("--update-only drops no etcd host", checkUpdateOnlyKeepsTheCore),
			scene("what is missing comes back", missingThingsComeBack),
			scene("volumes outlast changed settings", volumesOutlastChangedSettings),
			scene("a power cut", hostSurvivesPowerCut),
			scene("remove", removeCleansHosts),
		),
		part("split roles",
			scene("up", buildsSplitRoles),
			scene("a worker's keys open little", workerKeysOpenLittle),
			scene("remove", removesAfterDryRun),
		),
		scene("no network plugin", buildsWithoutNetwork),
		scene("diagnosis", diagnosesOneHost),
	)
}

func expectText(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %q, want %q", what, got, want)
	}
}

func buildsThreeHosts(t *testing.T, c *harness.Cluster) {
	c.Configure(t, harness.AllRolesOn(harness.PlainFlannel, 1, 2, 3))
	c.Up(t).Says(t, "Running RKE version: v", "Successfully Deployed state file at [./cluster.rkestate]",
		"Finished building Kubernetes cluster successfully")
	// No waiting here: success must mean that all this already holds.
	const ready = `{.items[*].status.conditions[?(@.type=="Ready")].status}`
	expectText(t, "readiness", c.Field(t, "", "nodes", ready), "True True True")
	const available = `{.status.conditions[?(@.type=="Available")].status}`
	expectText(t, "CoreDNS", c.Field(t, "kube-system", "deploy/coredns", available), "True")
	c.Lab.CheckEtcd(t, 1, 2, 3)
	c.CheckPodNetwork(t, 1, 3)
	for _, name := range []string{"cluster.rkestate", "kube_config_cluster.yml"} {
		if info, err := os.Stat(c.Path(name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v; want mode 0600", name, info, err)
		}
	}
	var state struct {
		FormatVersion int
		CurrentState  struct{ RKEConfig struct{ Nodes []any } }
	}
	err := json.Unmarshal([]byte(c.ReadFile(t, "cluster.rkestate")), &state)
	if err != nil || state.FormatVersion != record.Format ||
		len(state.CurrentState.RKEConfig.Nodes) != 3 {
		t.Errorf("the state file holds %+v (%v)", state, err)
	}
	contexts := strings.Fields(c.Kubectl(t, "config", "get-contexts", "-o=name"))
	if len(contexts) != 4 {
		t.Errorf("contexts are %q, want the cluster's and one for each host", contexts)
	}
	for _, name := range contexts {
		c.Kubectl(t, "--context", name, "get", "--raw", "/readyz")
	}
	c.Lab.Host(2).Shell(t, `test -s /var/lib/rancher/rke/log/kubelet_$(docker inspect -f '{{.Id}}' kubelet).log`)
	const label = `{{index .Config.Labels "io.rancher.rke.container.name"}}`
	expectText(t, "the label", c.Lab.Host(2).Inspect(t, "etcd", label), "etcd")
}

func secondUpChangesNothing(t *testing.T, c *harness.Cluster) {
	written := func() string {
		stamps := c.Lab.Host(1).Shell(t, `find /etc/kubernetes -printf '%p %T@\n'`)
		for _, name := range []string{"cluster.rkestate", "kube_config_cluster.yml"} {
			info, err := os.Stat(c.Path(name))
			harness.NoError(t, err)
			stamps += info.ModTime().String()
		}
		return stamps
	}
	containers, files := c.Containers(t), written()
	c.Up(t)
	containers.CheckChanged(t, c.Containers(t))
	expectText(t, "what was written", written(), files)
}

func missingThingsComeBack(t *testing.T, c *harness.Cluster) {
	before := c.Containers(t)
	c.Lab.Host(2).Run(t, "docker", "rm", "-f", "kube-proxy")
	c.Lab.Host(3).Run(t, "docker", "stop", "etcd")
	c.Kubectl(t, "-n", "kube-system", "delete", "deployment", "coredns")
	harness.NoError(t, os.Remove(c.Path("kube_config_cluster.yml")))
	c.Up(t).Says(t, "Successfully Deployed local admin kubeconfig at [./kube_config_cluster.yml]")
	before.CheckChanged(t, c.Containers(t), "node2/kube-proxy", "node3/etcd")
	c.Kubectl(t, "-n", "kube-system", "wait", "--for=condition=Available", "deployment/coredns", "--timeout=0")
	c.Lab.CheckEtcd(t, 1, 2, 3)
}

// volumePods has a pod that mounts under the kubelet's root as CSI drivers do, and one with a subPath.
const volumePods = `
apiVersion: v1
kind: ConfigMap
metadata: {name: files}
data: {greeting: from-a-subpath}
---
apiVersion: v1
kind: Pod
metadata: {name: driver}
spec:
  nodeName: node2
  hostIPC: true
  terminationGracePeriodSeconds: 0
  containers:
    - name: driver
      image: %[1]s
      securityContext: {privileged: true}
      command: [sh, -c, "mkdir -p /plugins/disk && mount -t tmpfs disk /plugins/disk &&
        echo from-a-driver >/plugins/disk/data && exec sleep 86400"]
      volumeMounts:
        - {name: plugins, mountPath: /plugins, mountPropagation: Bidirectional}
        - {name: files, mountPath: /greeting, subPath: greeting}
  volumes:
    - {name: plugins, hostPath: {path: /var/lib/kubelet/plugins/test, type: DirectoryOrCreate}}
    - {name: files, configMap: {name: files}}
`

func volumesOutlastChangedSettings(t *testing.T, c *harness.Cluster) {
	namespace, host := c.Namespace(t), c.Lab.Host(2)
	c.Apply(t, namespace, fmt.Sprintf(volumePods, harness.Busybox))
	read := []string{"-n", namespace, "exec", "driver", "--", "cat", "/greeting", "/plugins/disk/data"}
	c.AwaitKubectl(t, "from-a-subpathfrom-a-driver", read...)
	const ipc = "/proc/self/ns/ipc"
	podIPC := c.Kubectl(t, "-n", namespace, "exec", "driver", "--", "readlink", ipc)
	expectText(t, "hostIPC", podIPC, host.Run(t, "readlink", ipc))

	before, config := c.Containers(t), c.Config
	config.Extra += `services:
  kubelet: {extra_args: {max-pods: 99}}
  scheduler: {extra_env: [GREETING=hello]}
  kubeproxy: {extra_binds: ["/etc/hostname:/host-name:ro"]}
`
	c.WriteConfig(t, config)
	c.Up(t)
	var replaced []string
	for _, node := range []string{"node1", "node2", "node3"} {
		replaced = append(replaced, node+"/kubelet", node+"/kube-scheduler", node+"/kube-proxy")
	}
	before.CheckChanged(t, c.Containers(t), replaced...)
	expectText(t, "max-pods", c.Field(t, "", "node/node2", "{.status.capacity.pods}"), "99")

	c.AwaitKubectl(t, "from-a-subpathfrom-a-driver", read...)
	expectText(t, "restarts", c.Field(t, namespace, "pod/driver", "{.status.containerStatuses[0].restartCount}"), "0")
	const data = "/var/lib/kubelet/plugins/test/disk/data"
	expectText(t, "the host's view", host.Run(t, "cat", data), "from-a-driver")
	expectText(t, "the kubelet's view", host.Shell(t, `cat "/proc/$(pgrep -x kubelet)/root"`+data), "from-a-driver")
	c.Kubectl(t, "-n", namespace, "delete", "pod", "driver")
}

func hostSurvivesPowerCut(t *testing.T, c *harness.Cluster) {
	// These pods are left running, for remove to deal with.
	pair := c.StartPodPair(t, harness.Busybox, 1, 3)
	pair.Check(t)
	c.Lab.Host(3).Stop(t)
	c.Lab.Host(3).Start(t)
	c.Lab.CheckEtcd(t, 1, 2, 3)
	c.Via(3).AwaitKubectl(t, "ok", "get", "--raw", "/readyz")
	c.AwaitNodes(t, 1, 2, 3)
	pair.Check(t)
}

func removeCleansHosts(t *testing.T, c *harness.Cluster) {
	c.Lab.Host(1).Shell(t, `
		docker run -d --name theirs --network host `+harness.Busybox+` sleep 86400
		iptables -N THEIRS; ip link add theirs0 type bridge
		mkdir -p /opt/rke/etcd-snapshots; echo kept >/opt/rke/etcd-snapshots/old.zip
		echo kept >/etc/kubernetes/theirs.yaml`)

	c.Answer(t, "n", "remove").Must(t, "Are you sure you want to remove Kubernetes cluster [y/n]: ")
	c.Kubectl(t, "get", "--raw", "/readyz")

	c.Lab.Host(2).Cut(t)
	c.Try(t, "remove", "--force", "--ssh-wait=0").MustFail(t, "node2", "was not cleaned")
	c.ReadFile(t, "cluster.rkestate")
	c.Lab.Host(2).Heal(t)
	c.RKE(t, "remove", "--force").Says(t, "Cluster removed successfully")
	for _, name := range []string{"cluster.rkestate", "kube_config_cluster.yml"} {
		if _, err := os.Stat(c.Path(name)); !os.IsNotExist(err) {
			t.Errorf("%s is still there (%v)", name, err)
		}
	}
	for host := 1; host <= 3; host++ {
		expectNothingLeft(t, c.Lab.Host(host))
	}
	c.Lab.Host(1).Shell(t, `iptables -S THEIRS; ip link show theirs0
		cat /opt/rke/etcd-snapshots/old.zip /etc/kubernetes/theirs.yaml
		test "$(docker inspect -f '{{.State.Running}}' theirs)" = true`)
}

func expectNothingLeft(t *testing.T, host harness.Host) {
	t.Helper()
	const leftovers = `{
		docker ps -a --format '{{.Names}}'
		ps -eo args | grep -E '^(/pause|httpd|/coredns|/opt/bin/flanneld)|namespace k8s[.]io' | grep -v grep
		grep -E ' /(var/lib/kubelet|var/lib/rke|run/rke|run/netns/cni)' /proc/mounts
		ip -br link | grep -E '^(cni0|flannel|veth)'
		iptables-save | grep -E 'KUBE|FLANNEL|CNI-'
		find /etc/kubernetes /var/lib/etcd /var/lib/kubelet /var/lib/rke /etc/cni/net.d ! -type d
	} 2>/dev/null | grep -v theirs || true`
	harness.Eventually(t, host.Name()+" to be clean", func() error {
		out, err := host.Try("sh", "-c", leftovers)
		if out != "" {
			return fmt.Errorf("these are left:\n%s", out)
		}
		return err
	})
}

func buildsSplitRoles(t *testing.T, c *harness.Cluster) {
	c.Configure(t, harness.Config{
		Nodes: []harness.Node{
			behind(t, c.Lab.Host(2), c.Lab.Host(1), harness.Etcd),
			{Host: 2, Roles: harness.ControlPlane, Address: c.Lab.Host(2).Address()},
			{
				Host: 3, Roles: harness.Worker,
				Extra: "labels: {disk: ssd}\ntaints: [{key: team, value: a, effect: PreferNoSchedule}]",
			},
		},
		Extra: harness.PlainFlannel + `authentication: {sans: [api.example.test]}
services:
  kube-api: {service_cluster_ip_range: 10.96.0.0/16}
  kube-controller: {cluster_cidr: 10.200.0.0/16}
  kubelet: {cluster_domain: example.test}
`,
	})
	c.Up(t)
	node := func(name, path string) string { return c.Kubectl(t, "get", "node", name, "-o=jsonpath="+path) }
	const taints = `{range .spec.taints[*]}{.key}={.value}:{.effect}{end}`
	expectText(t, "node1's taints", node("node1", taints), "node-role.kubernetes.io/etcd=true:NoExecute")
	expectText(t, "node2's taints", node("node2", taints), "node-role.kubernetes.io/controlplane=true:NoSchedule")
	expectText(t, "node3's taints", node("node3", taints), "team=a:PreferNoSchedule")
	const labels = `{.metadata.labels.disk} {.metadata.labels.node-role\.kubernetes\.io/worker}`
	expectText(t, "node3's labels", node("node3", labels), "ssd true")
	expectText(t, "node3's address", node("node3", `{.metadata.annotations.rke\.cattle\.io/internal-ip}`), "10.77.0.13")
	expectText(t, "the proxy", c.Lab.Host(3).Inspect(t, "nginx-proxy", "{{.State.Running}}"), "true")
	c.Kubectl(t, "--tls-server-name", "api.example.test", "get", "--raw", "/readyz")

	pair := c.StartPodPair(t, harness.Busybox, 3, 2)
	pair.Check(t)
	c.AwaitKubectl(t, "10.200.", "-n", pair.Namespace, "get", "pod", "web", "-o=jsonpath={.status.podIP}")
	pair.AwaitExec(t, "10.96.0.1", "nslookup", "kubernetes.default.svc.example.test")
}

func workerKeysOpenLittle(t *testing.T, c *harness.Cluster) {
	worker := c.Lab.Host(3)
	c.Kubectl(t, "create", "secret", "generic", "elsewhere", "--from-literal=password=x")
	const secrets = `find /etc/kubernetes -name '*ca-key.pem' -o -name '*.rkestate' -o -name '*token*'`
	expectText(t, "the worker's CA keys and state", worker.Shell(t, secrets), "")
	for _, identity := range []string{"kube-node", "kube-proxy"} {
		ask := func(url string) string {
			out, _ := worker.Try("curl", "-ksm5", "-o/dev/null", "-w%{http_code}",
				"--cert", "/etc/kubernetes/ssl/"+identity+".pem",
				"--key", "/etc/kubernetes/ssl/"+identity+"-key.pem", url)
			return out
		}
		expectText(t, identity+" reading its Node", ask("https://127.0.0.1:6443/api/v1/nodes/node3"), "200")
		const secret = "https://127.0.0.1:6443/api/v1/namespaces/default/secrets/elsewhere"
		expectText(t, identity+" reading a Secret", ask(secret), "403")
		expectText(t, identity+" asking etcd", ask("https://10.77.0.11:2379/health"), "000")
	}
}

func removesAfterDryRun(t *testing.T, c *harness.Cluster) {
	c.CheckDryRun(t, "Erase", "remove")
	c.RKE(t, "remove", "--force")
}

func buildsWithoutNetwork(t *testing.T, c *harness.Cluster) {
	const settings = "network: {plugin: none}\nservices: {etcd: {creation: 20s}}\n"
	c.Configure(t, harness.AllRolesOn(settings+harness.NoExtras, 3))
	mountVarNoExec(t, c.Lab.Host(3))
	c.Up(t).Says(t, "Not waited for", "node node3")
	c.Lab.Host(3).Await(t, "a scheduled snapshot", "sh", "-c", "ls "+harness.SnapshotDir+"*_etcd_*.zip")
	t.Run("a machine behind the same address", func(t *testing.T) { neighbourComesAndGoes(t, c) })
	c.RKE(t, "remove", "--force")
}
