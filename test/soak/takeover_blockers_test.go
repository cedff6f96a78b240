//go:build soak

package soak

import (
	"strings"
	"testing"

	"rke/test/harness"
)

// Neither is ever scheduled, since only their descriptions matter.
const (
	tiedToDocker = `
apiVersion: v1
kind: Pod
metadata: {name: shipper}
spec:
  schedulerName: none
  containers: [{name: main, image: "shipper:1"}]
  volumes:
    - {name: socket, hostPath: {path: /var/run}}
    - {name: logs, hostPath: {path: /var/lib/docker/containers}}
    - {name: san, iscsi: {targetPortal: 127.0.0.1, iqn: "iqn.2001-04.com.example:a", lun: 0}}
    - {name: share, flexVolume: {driver: lab/cifs}}
`
	rancherAgent = `
apiVersion: v1
kind: Namespace
metadata: {name: cattle-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cattle-node-agent}
spec:
  selector: {matchLabels: {app: cattle-agent}}
  template:
    metadata: {labels: {app: cattle-agent}}
    spec: {nodeSelector: {runs: nowhere}, containers: [{name: agent, image: "agent:1"}]}
`
)

func checkRefused(t *testing.T, c *harness.Cluster, texts ...string) harness.Result {
	t.Helper()
	c.Try(t, "up", "--adopt").MustFail(t, texts...).Says(t, "Nothing was changed")
	return c.Try(t, "plan").MustFail(t, texts...)
}

func workloadsStopTheTakeover(t *testing.T, c *harness.Cluster) {
	t.Helper()
	c.Apply(t, "fixture", tiedToDocker)
	defer c.Kubectl(t, "-n", "fixture", "delete", "pod", "shipper")
	c.Apply(t, "cattle-system", rancherAgent)
	defer c.Kubectl(t, "-n", "cattle-system", "delete", "daemonset", "cattle-node-agent")
	checkRefused(t, c, "cattle-node-agent", "iscsiadm: volume san of pod fixture/shipper (iscsi)",
		"volume share of pod fixture/shipper (flexVolume)", "volume_tools").
		Says(t, "no longer see pods: fixture/shipper", "pods' logs: fixture/shipper")
}

func hostsStopTheTakeover(t *testing.T, c *harness.Cluster) {
	t.Helper()
	file := c.ReadFile(t, "cluster.yml")
	defer c.WriteFile(t, "cluster.yml", file)
	c.WriteFile(t, "cluster.yml", strings.NewReplacer(
		"hostname_override: node3", "hostname_override: other",
		"services:\n", "services:\n  containerd: {root: /mnt/small/store}\n").Replace(file))

	first, second := c.Lab.Host(1), c.Lab.Host(2)
	first.Shell(t, "mkdir -p /mnt/small; mount -t tmpfs -o size=8m tmpfs /mnt/small")
	defer first.Run(t, "umount", "/mnt/small")
	setDefaultRuntime(t, second, "gpu")
	defer setDefaultRuntime(t, second, "runc")
	second.Run(t, "chmod", "-x", "/usr/bin/ctr")
	defer second.Run(t, "chmod", "+x", "/usr/bin/ctr")

	checkRefused(t, c, "node1 (10.77.0.11) has no room for the pods' images in /mnt/small/store",
		"Docker runs pods with gpu", "docker programs: docker.io/library/dormant:1, docker.io/library/home-made:1.",
		"`hostname_override: node3`")
}

func setDefaultRuntime(t *testing.T, host harness.Host, name string) {
	t.Helper()
	host.WriteFile(t, "/etc/docker/daemon.json", `{"insecure-registries": ["10.77.0.1:5000", "10.77.0.1:5001"],
		"runtimes": {"gpu": {"path": "/usr/sbin/runc"}}, "default-runtime": "`+name+`"}`)
	host.Shell(t, `kill -HUP "$(cat /run/docker.pid)"`)
	host.Await(t, "Docker to take its settings", "sh", "-c", "docker info -f {{.DefaultRuntime}} | grep -x "+name)
}
