//go:build e2e && linux

package e2e

import (
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"rke/internal/pure/preflight"
	"rke/test/harness"
)

// preflightOutcome is what `rke preflight --output json` printed.
type preflightOutcome struct {
	preflight.Report
	t *testing.T
}

func runPreflight(t *testing.T, c *harness.Cluster, flags ...string) preflightOutcome {
	t.Helper()
	result := c.Try(t, append([]string{"preflight", "--output", "json"}, flags...)...)
	o := preflightOutcome{t: t}
	result.JSON(t, &o.Report)
	if want := min(len(o.Problems), 1); result.Code != want {
		t.Errorf("the exit code is %d, want %d", result.Code, want)
	}
	return o
}

func (o preflightOutcome) has(findings []preflight.Finding, host, cause string, texts []string) {
	o.t.Helper()
	if !slices.ContainsFunc(findings, func(f preflight.Finding) bool {
		return f.Host == host && f.Cause == cause && f.Remedy != "" &&
			!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(f.String(), text) })
	}) {
		o.t.Errorf("nothing says %q of %s with %q", cause, host, texts)
	}
}

func (o preflightOutcome) refuses(host, cause string, texts ...string) {
	o.t.Helper()
	o.has(o.Problems, host, cause, texts)
}

func (o preflightOutcome) warns(host, cause string, texts ...string) {
	o.t.Helper()
	o.has(o.Warnings, host, cause, texts)
}

func (o preflightOutcome) counts(problems int) {
	o.t.Helper()
	if len(o.Problems) != problems {
		o.t.Errorf("there are %d problems, want %d", len(o.Problems), problems)
	}
}

func preflightConfig(extra string, hosts ...int) harness.Config {
	return harness.AllRolesOn(harness.NoExtras+extra, hosts...)
}

func checkPreflight(t *testing.T, lab *harness.Lab) {
	c := lab.Workspace(t)
	c.WriteConfig(t, preflightConfig("", 1, 2, 3))
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *harness.Cluster)
	}{
		{"good hosts pass and are left as they were", preflightPasses},
		{"every way to miss a host, all at once", preflightUnreachable},
		{"what Docker says of its host", preflightEngine},
		{"ports", preflightPorts},
		{"addresses and identities", preflightAddresses},
		{"images", preflightImages},
		{"the kernel", preflightKernel},
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(t, c) })
	}
}

func preflightPasses(t *testing.T, c *harness.Cluster) {
	runPreflight(t, c).counts(0)
	c.Lab.Host(1).Await(t, "the helpers to go",
		"sh", "-c", `[ -z "$(docker ps -aq)$(ss -Hltn sport = :6443)" ] && [ ! -e /etc/kubernetes ]`)
}

func preflightUnreachable(t *testing.T, c *harness.Cluster) {
	c.Lab.Host(1).Shell(t, `
		for n in 21 22 23 24 25 26; do ip address add 10.77.0.$n/32 dev eth0; done
		iptables -I INPUT -d 10.77.0.26 -j DROP
		for user in plain caged; do useradd -m -p '*' $user; mkdir /home/$user/.ssh; done
		cp /home/rke/.ssh/authorized_keys /home/plain/.ssh/
		sed 's/^/restrict /' /home/rke/.ssh/authorized_keys >/home/caged/.ssh/authorized_keys`)
	leaveDeadSocket(t, c.Lab.Host(1).Path("disk/var-lib/dead.sock"))
	file := "ssh_key_path: " + c.Lab.SSHKey() + "\n" + harness.NoExtras + "nodes:\n"
	for _, node := range []string{
		"address: nowhere.invalid, user: rke",
		"address: 10.77.0.11, user: rke, port: 2222",
		"address: 10.77.0.21, user: nobody",
		"address: 10.77.0.22, user: caged",
		"address: 10.77.0.23, user: plain",
		"address: 10.77.0.24, user: rke, docker_socket: /run/none.sock",
		"address: 10.77.0.25, user: rke, docker_socket: /var/lib/dead.sock",
		"address: 10.77.0.26, user: rke",
		"address: 10.77.0.12, user: rke, internal_address: 10.77.0.92",
	} {
		file += "- {role: [etcd, controlplane, worker], " + node + "}\n"
	}
	c.WriteFile(t, "cluster.yml", file)
	// The run ends long before this wait would, since the refused login settles it.
	result := c.Try(t, "up", "--ssh-wait", "1h").MustFail(t,
		"host nowhere.invalid: name not found",
		"host 10.77.0.11: port closed: 10.77.0.11:2222 refuses",
		`host 10.77.0.21: login refused: user \"nobody\" was not let in with `+c.Lab.SSHKey()+" (ssh-ed25519 SHA256:",
		"host 10.77.0.22: sshd forwarding is off",
		"host 10.77.0.23: not allowed on the Docker socket", "usermod -aG docker plain",
		"host 10.77.0.24: Docker is stopped or absent: /run/none.sock does not exist",
		"host 10.77.0.25: Docker is stopped or absent: /var/lib/dead.sock exists, but nothing listens",
		"host 10.77.0.26: timed out",
		"host 10.77.0.12: internal_address is not the host's: no interface has 10.77.0.92; "+
			"the host has 10.77.0.12 on eth0",
		"9 problem(s)")
	if _, err := os.Stat(c.Path("cluster.rkestate")); !os.IsNotExist(err) {
		t.Errorf("there is a state file after:\n%s", result.Output)
	}
}

// leaveDeadSocket makes what a killed Docker leaves behind.
func leaveDeadSocket(t *testing.T, path string) {
	t.Helper()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	harness.NoError(t, err)
	listener.SetUnlinkOnClose(false)
	harness.NoError(t, errors.Join(os.Chmod(path, 0o666), listener.Close()))
}

func preflightEngine(t *testing.T, c *harness.Cluster) {
	c.Lab.Host(1).Shell(t, "mkdir /small; mount -t tmpfs -o size=100m tmpfs /small")
	config := preflightConfig("", 1, 2)
	config.Nodes[0].Extra = disguiseDocker(t, c.Lab, 1, "1.4.13", map[string]any{
		"ServerVersion": "19.03.15", "MemTotal": 512 << 20, "DockerRootDir": "/small",
		"SystemTime": time.Now().Add(-48 * time.Hour),
	})
	config.Nodes[1].Extra = disguiseDocker(t, c.Lab, 2, "v2.2.0", map[string]any{
		"ServerVersion": "99.0.0", "SystemTime": time.Now().Add(time.Hour),
	})
	c.WriteConfig(t, config)
	o := runPreflight(t, c, "--disable-port-check")
	o.refuses("node1", "Docker is too old", "19.03.15", "20.10", "--ignore-docker-version")
	o.refuses("node1", "containerd is too old", "1.4.13", "1.6")
	o.refuses("node1", "too little memory", "512 MiB")
	o.refuses("node1", "too little disk", "100 MiB is free in /small")
	o.refuses("node1", "clock skew", "48h", "behind")
	o.warns("node2", "Docker version is unknown", "99.0.0")
	o.warns("node2", "clock skew", "ahead")
	o.counts(5)
	runPreflight(t, c, "--disable-port-check", "--ignore-docker-version").counts(3)
}

func preflightPorts(t *testing.T, c *harness.Cluster) {
	c.WriteConfig(t, preflightConfig("", 1, 2, 3))
	squatter, walled := c.Lab.Host(2), c.Lab.Host(3)
	squatter.Run(t, "docker", "run", "-d", "--name", "squatter", "--net", "host",
		harness.Busybox, "httpd", "-f", "-p", "10250")
	defer squatter.Run(t, "docker", "rm", "-f", "squatter")
	squatter.Await(t, "the port to be taken", "sh", "-c", "ss -Hltn sport = :10250 | grep .")
	walled.Shell(t, `iptables -I INPUT -s 10.77.0.11 -p tcp --dport 2380 -j DROP
		iptables -I INPUT -s 10.77.0.12 -p tcp --dport 6443 -j REJECT
		iptables -I INPUT -p udp --dport 8472 -j DROP`)
	defer walled.Run(t, "iptables", "-F", "INPUT")
	o := runPreflight(t, c)
	o.refuses("node2", "port in use", "10250/tcp", "kubelet")
	o.refuses("node3", "port blocked", "node1 cannot reach 2380/tcp at 10.77.0.13")
	o.refuses("node3", "port blocked", "node2 cannot reach 6443/tcp at 10.77.0.13")
	o.warns("node3", "port may be blocked", "node1 cannot reach 8472/udp")
	o.counts(3)
	runPreflight(t, c, "--disable-port-check").counts(0)
}

func preflightAddresses(t *testing.T, c *harness.Cluster) {
	c.Lab.Host(2).Shell(t, "ip address add 10.77.0.32/32 dev eth0; ip address add 10.43.7.1/24 dev eth0")
	defer c.Lab.Host(2).Shell(t, "ip address del 10.43.7.1/24 dev eth0")
	c.Lab.Host(1).Shell(t, "ip address add 10.78.7.1/24 dev eth0")
	defer c.Lab.Host(1).Shell(t, "ip address del 10.78.7.1/24 dev eth0")
	c.Lab.Host(3).WriteFile(t, "/etc/machine-id", c.Lab.Host(1).ReadFile(t, "/etc/machine-id"))
	config := preflightConfig("services: {kube-controller: {cluster_cidr: 10.78.0.0/16}}", 1, 2, 3)
	c.WriteConfig(t, config)
	twice := "nodes:\n  - {address: 10.77.0.32, hostname_override: twin, user: rke, role: [worker]}\n"
	c.WriteFile(t, "cluster.yml", strings.Replace(c.ReadFile(t, "cluster.yml"), "nodes:\n", twice, 1))
	o := runPreflight(t, c, "--disable-port-check")
	o.refuses("twin", "one machine listed twice", "node2 (10.77.0.12)")
	o.warns("node3", "cloned machine ID", "node1 (10.77.0.11)")
	o.refuses("node1", "pod range overlaps the host's network", "10.78.0.0/16", "10.78.7.1/24 on eth0", "cluster_cidr")
	o.refuses("node2", "service range overlaps the host's network", "10.43.0.0/16", "10.43.7.1/24")
}

func preflightImages(t *testing.T, c *harness.Cluster) {
	const cause = "image cannot be pulled"
	registry := c.Lab.StartRegistry(t)
	pins := "system_images: {coredns: registry.k8s.io/coredns/coredns:v0.0.0, " +
		"kube_proxy: " + harness.Workstation + ":5999/kube-proxy:v1}\n"
	c.WriteConfig(t, preflightConfig(pins, 1))
	o := runPreflight(t, c)
	o.refuses("node1", cause, "coredns:v0.0.0", "no such tag")
	o.refuses("node1", cause, ":5999/kube-proxy:v1", "cannot reach the registry")
	o.counts(2)

	c.Lab.Host(1).Run(t, "docker", "tag", harness.Busybox, harness.Workstation+":5999/kube-proxy:v1")
	runPreflight(t, c).counts(1)

	c.WriteConfig(t, preflightConfig(registry.YAML(), 1))
	runPreflight(t, c).counts(0)
	registry.Password = "not-the-password"
	c.WriteConfig(t, preflightConfig(registry.YAML(), 1, 2))
	o = runPreflight(t, c)
	o.refuses("node1", cause, "kube-apiserver", "refused the login")
	o.refuses("node2", cause, "busybox", "refused the login")
}

func preflightKernel(t *testing.T, c *harness.Cluster) {
	// The hosts share the machine's kernel, so they can lack only what it does not show.
	_, moduleErr := os.Stat("/sys/module/br_netfilter")
	_, v1Err := os.Stat("/sys/fs/cgroup/pids/tasks")
	if moduleErr == nil && v1Err != nil {
		t.Skip("this machine's kernel can hide neither a module nor a controller")
	}
	c.Lab.Host(3).Shell(t, `mkdir -p "/lib/modules/$(uname -r)"; cd /lib/modules/*; touch modules.dep modules.builtin
		if mountpoint -q /sys/fs/cgroup/pids; then umount /sys/fs/cgroup/pids; fi`)
	c.WriteConfig(t, preflightConfig("", 3))
	o := runPreflight(t, c)
	if moduleErr != nil {
		o.refuses("node3", "kernel module missing", "br_netfilter")
	}
	if v1Err == nil {
		o.refuses("node3", "cgroup controller missing", "pids")
	}
}
