//go:build soak

package soak

import (
	"errors"
	"strings"
	"testing"

	"rke/test/harness"
)

// The kubelet turns this pod away unless it can see that the host has AppArmor.
const asksForAppArmor = `
apiVersion: v1
kind: Pod
metadata: {name: confined}
spec:
  nodeName: node2
  restartPolicy: Never
  securityContext: {appArmorProfile: {type: RuntimeDefault}}
  containers: [{name: main, image: ` + harness.Busybox + `, command: [cat, /proc/self/attr/current]}]
`

// TestVirtualMachineWorker joins a host like most users have: systemd, cgroup v2, AppArmor and systemd-resolved.
func TestVirtualMachineWorker(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	vm := lab.Host(2)
	vm.StartAs(t, harness.VM)
	c := lab.Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Worker, 2)...),
		Extra: "network: {plugin: flannel}\n" +
			"dns: {linear_autoscaler_params: {min: 1, max: 1}, node_selector: {kubernetes.io/hostname: node1}}\n" +
			harness.NoExtras + harness.StorageSettings,
	})
	describeOnFailure(t, vm)
	c.Up(t, "--wait-timeout", emulated.String())
	pair := c.StartPodPair(t, harness.Busybox, 1, 2)
	harness.Within(t, emulated, "the pod on the virtual machine to answer", pair.Fetch)

	pid := vm.Run(t, "pgrep", "-x", "httpd", "-o")
	if profile := vm.Run(t, "cat", "/proc/"+pid+"/attr/current"); !strings.Contains(profile, "enforce") {
		t.Errorf("the pod's AppArmor profile is %q", profile)
	}
	if group := vm.Run(t, "cat", "/proc/"+pid+"/cgroup"); !strings.HasPrefix(group, "0::/kubepods.slice/") {
		t.Errorf("the pod's cgroup is %q", group)
	}

	c.Apply(t, pair.Namespace, asksForAppArmor)
	c.AwaitKubectl(t, "(enforce)", "-n", pair.Namespace, "logs", "confined")

	volumes := c.StartVolumes(t, 2, emulated)
	volumes.CheckKubelet(t)
	volumes.CheckRestart(t)

	vm.Run(t, "systemctl", "restart", "docker")
	harness.Within(t, emulated, "the kubelet to serve logs again", func() error {
		_, err := c.TryKubectl("-n", pair.Namespace, "logs", "web")
		return err
	})
	if now := vm.Run(t, "pgrep", "-x", "httpd", "-o"); now != pid {
		t.Errorf("the pod's process was %s before Docker restarted, and is %s", pid, now)
	}

	boot := func() (string, error) { return vm.Try("cat", "/proc/sys/kernel/random/boot_id") }
	before, _ := boot()
	vm.Await(t, "the kubelet to delay shutdowns", "sh", "-c", "systemd-inhibit --list | grep kubelet")
	vm.Shell(t, "mkdir -p /var/log/journal && journalctl --flush && systemd-run --on-active=1 systemctl reboot")
	harness.Within(t, emulated, "the reboot", func() error {
		now, err := boot()
		if err == nil && now == before {
			return errors.New("it has not gone down")
		}
		return err
	})
	journal := vm.Run(t, "journalctl", "-b", "-1", "--no-pager", "-t", "systemd", "-t", "systemd-shutdown")
	for _, log := range []string{journal, vm.Console(t)} {
		for line := range strings.Lines(log) {
			if strings.Contains(line, "Waiting for process") || strings.Contains(line, "timed out. Killing") {
				t.Errorf("the shutdown waited: %s", line)
			}
		}
	}
	vm.Await(t, "the kubelet's log of a graceful shutdown", "sh", "-c",
		"docker logs kubelet 2>&1 | grep 'Shutdown manager killing pod.*/web'")
	// That ends pods for good, and only a controller makes new ones.
	pair = c.StartPodPair(t, harness.Busybox, 1, 2)
	harness.Within(t, emulated, "a pod to answer after the reboot", pair.Fetch)
	c.Kubectl(t, "-n", "kube-system", "rollout", "status", "--timeout", emulated.String(), "daemonset/kube-flannel")
	c.RKE(t, "remove", "--force")
	volumes.CheckData(t)
	const list = `pgrep -af 'namespace k8s[.]io' || true; grep -E ' /(var/lib/kubelet|run/rke)' /proc/mounts || true`
	if left := vm.Shell(t, list); left != "" {
		t.Errorf("remove left:\n%s", left)
	}
}

// TestSELinuxWorker runs under Debian's policy, which is not RHEL's.
func TestSELinuxWorker(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	vm := lab.Host(2)
	vm.StartAs(t, harness.SELinuxVM)
	c := lab.Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Worker, 2)...),
		Extra: strings.Replace(offTheEmulator, "node2", "node1", 1),
	})
	describeOnFailure(t, vm)
	c.Up(t, "--wait-timeout", emulated.String())
	pair := c.StartPodPair(t, harness.Busybox, 1, 2)
	harness.Within(t, emulated, "the pod on the virtual machine to answer", pair.Fetch)
	label := vm.Shell(t, `getenforce; cat "/proc/$(pgrep -x -o httpd)/attr/current"`)
	if !strings.HasPrefix(label, "Enforcing") || !strings.Contains(label, ":container_t:") {
		t.Errorf("the mode and the pod's label are %q", label)
	}
	c.RKE(t, "remove", "--force")
	vm.CheckRemoved(t)
}

func describeOnFailure(t *testing.T, vm harness.Host) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(vm.Try("sh", "-c", `uptime; docker ps -a; ls -l /run/flannel; dmesg | grep permissive=0 | tail
				tail -n 20 /var/log/pods/*flannel*/*/*.log; docker logs --tail 60 kubelet 2>&1; true`))
		}
	})
}
