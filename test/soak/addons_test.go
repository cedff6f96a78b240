//go:build linux && soak

package soak

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"rke/test/harness"
)

func serverAndWorker() []harness.Node {
	return append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Worker, 2)...)
}

func TestHostGatewayAndReplicasByCores(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	cores := len(strings.Fields(lab.Host(1).Shell(t, "grep -o ^processor /proc/cpuinfo")))
	c := lab.Cluster(t, harness.Config{Nodes: serverAndWorker(), Extra: harness.NoExtras +
		"network: {plugin: flannel, options: {flannel_backend_type: host-gw, flannel_iface: eth0}}\n" +
		fmt.Sprintf("dns: {linear_autoscaler_params: {cores_per_replica: %g, min: 1}}\n", 0.8*float64(cores))})
	checkReplicas := func() {
		t.Helper()
		if got := c.Field(t, "kube-system", "deployment/coredns", "{.spec.replicas}"); got != "3" {
			t.Errorf("CoreDNS has %s replicas, want 3", got)
		}
	}
	c.Up(t)
	checkReplicas()
	c.RKE(t, "plan", "--detailed-exitcode")

	c.CheckPodNetwork(t, 1, 2)
	podRange := c.Field(t, "", "node/node2", "{.spec.podCIDR}")
	harness.Run(t, lab.Host(1).Command("ip", "route", "show", podRange)).
		Must(t, "via "+lab.Host(2).Address()+" dev eth0")

	lab.Host(2).Stop(t)
	if plan := c.Try(t, "plan", "--ssh-wait=0s").Says(t, "node2"); strings.Contains(plan.Output, "Apply add-on dns") {
		t.Error("a worker that is down changes the DNS add-on")
	}
}

func TestDualStack(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	for _, number := range []int{1, 2} {
		lab.Host(number).Shell(t, fmt.Sprintf(`ip address add fd77::1%d/64 dev eth0 nodad
			ip -6 route add default via fd77::1
			echo 1 >/proc/sys/net/ipv6/conf/all/forwarding`, number))
	}
	c := lab.Cluster(t, harness.Config{Nodes: serverAndWorker(), Extra: harness.NoExtras + `
services:
  kube-api: {service_cluster_ip_range: "10.43.0.0/16,fd00:43::/112"}
  kube-controller: {service_cluster_ip_range: "10.43.0.0/16,fd00:43::/112", cluster_cidr: "10.42.0.0/16,fd00:42::/56"}
`})
	c.Up(t)
	pair := c.StartPodPair(t, harness.Busybox, 1, 2)
	pair.Check(t)
	c.Apply(t, pair.Namespace, `
apiVersion: v1
kind: Service
metadata: {name: web6}
spec: {ipFamilies: [IPv6], selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
`)
	pair.AwaitExec(t, pair.Greeting, "timeout", "5", "wget", "-qO-", "http://web6")
}

const plainIngress = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}
`

func TestIngressPortsAndReverseZones(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	with := func(ingress string) harness.Config {
		return harness.Config{Nodes: harness.Nodes(harness.AllRoles, 1), Extra: "monitoring: {provider: none}\n" +
			"dns: {reversecidrs: [10.43.0.0/16]}\ningress: " + ingress + "\n"}
	}
	c := lab.Cluster(t, with("{http_port: 8081, https_port: 8444}"))
	c.Up(t)
	pair := c.StartPodPair(t, harness.Busybox, 1, 1)
	c.Apply(t, pair.Namespace, plainIngress)
	fetch := func(scheme, port string) harness.Result {
		url := scheme + "://" + lab.Host(1).Address() + ":" + port
		return harness.Run(t, lab.Command("curl", "-ksS", "--max-time", "5", url))
	}
	servesOn := func(httpPort, httpsPort string) {
		t.Helper()
		for scheme, port := range map[string]string{"http": httpPort, "https": httpsPort} {
			harness.Eventually(t, "the page on port "+port, func() error {
				if out := fetch(scheme, port).Output; !strings.Contains(out, pair.Greeting) {
					return errors.New(out)
				}
				return nil
			})
		}
	}
	servesOn("8081", "8444")
	fetch("http", "80").MustFail(t)
	pair.AwaitExec(t, "kubernetes.default.svc.cluster.local", "nslookup", "10.43.0.1")

	c.WriteConfig(t, with("{network_mode: hostNetwork}"))
	c.Up(t)
	servesOn("80", "443")
	fetch("http", "8081").MustFail(t)
	c.RKE(t, "plan", "--detailed-exitcode")
}
