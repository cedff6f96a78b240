//go:build soak

package soak

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"rke/test/harness"
)

const (
	virtualIP = "10.77.0.100"
	// The limits that the manual gives.
	failoverGap, plannedGap = 10 * time.Second, 2 * time.Second
)

// floating has three control plane hosts, the last without etcd, and a fourth host for etcd's third member.
type floating struct{ *harness.Cluster }

func TestVirtualIP(t *testing.T) {
	t.Parallel()
	f := floating{harness.NewLab(t, 4).Cluster(t, harness.Config{
		Nodes: slices.Concat(harness.Nodes(harness.AllRoles, 1, 2), harness.Nodes(harness.ControlPlane, 3),
			harness.Nodes(harness.Etcd, 4)),
		Version: "v1.33.4", Extra: harness.NoPods,
	})}
	f.Up(t)
	harness.PlayScenes(t,
		harness.Scene{Name: "preflight refuses an unfit address", Play: f.refusesUnfit},
		harness.Scene{Name: "it is added to a live cluster", Play: f.isAdded},
		harness.Scene{Name: "it outlasts its holder", Play: f.failsOver},
		harness.Scene{Name: "it moves before a restart", Play: f.movesFirst},
		harness.Scene{Name: "HAProxy checks readyz", Play: f.behindHAProxy},
		harness.Scene{Name: "it moves before an upgrade", Play: f.upgrades},
		harness.Scene{Name: "it is changed and taken off", Play: f.isChangedAndRemoved},
	)
}

func (f floating) use(t *testing.T, address, more string) {
	f.SetExtra(t, harness.NoPods+"api_virtual_ip: "+address+"\n"+more)
}

func (f floating) holders(address string, among ...int) (hosts []int) {
	for _, host := range among {
		if out, _ := f.Lab.Host(host).Try("ip", "-o", "-4", "addr"); strings.Contains(out, " "+address+"/") {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func (f floating) awaitOneHolder(t *testing.T, address string, among ...int) (holder harness.Host) {
	t.Helper()
	harness.Within(t, failoverGap, "one holder", func() error {
		hosts := f.holders(address, among...)
		if len(hosts) != 1 {
			return fmt.Errorf("hosts %v have the address", hosts)
		}
		holder = f.Lab.Host(hosts[0])
		return nil
	})
	return holder
}

// awaitStatus allows one problem for each node, since there is no network plugin.
func (f floating) awaitStatus(t *testing.T) {
	var status harness.Result
	harness.Within(t, 3*time.Minute, "status to find nothing wrong", func() error {
		status = f.Try(t, "status")
		if !strings.Contains(status.Stdout, " 4 problem(s)") || strings.Count(status.Stdout,
			"NetworkPluginNotReady") != 4 {
			return errors.New(status.Stdout)
		}
		return nil
	})
	status.Says(t, virtualIP+", held by "+f.awaitOneHolder(t, virtualIP, 1, 2, 3).Name()+"\n")
}

// giveTo has the others yield until the host holds the address.
func (f floating) giveTo(t *testing.T, host int) harness.Host {
	harness.Eventually(t, "the address to move", func() error {
		if f.awaitOneHolder(t, virtualIP, 1, 2, 3).Number == host {
			return nil
		}
		for _, other := range f.Hosts(harness.ControlPlane) {
			if other != host {
				f.Lab.Host(other).Shell(t, "docker exec api-virtual-ip sh -c 'kill -s USR1 1'")
			}
		}
		return errors.New("another host has it")
	})
	return f.Lab.Host(host)
}

func (f floating) refusesUnfit(t *testing.T) {
	for address, cause := range map[string]string{
		harness.Workstation: "api_virtual_ip is in use", "192.0.2.9": "not on the host's network",
		"10.77.0.255": "no host's address",
	} {
		f.use(t, address, "")
		f.Try(t, "up").MustFail(t, cause, "Nothing was changed")
	}
}

func (f floating) isAdded(t *testing.T) {
	f.use(t, virtualIP, "")
	f.UpAsPlanned(t)
	if !strings.Contains(f.ReadFile(t, "kube_config_cluster.yml"), virtualIP) {
		t.Error("the kubeconfig does not have the address")
	}
	f.awaitStatus(t)
	if nodes := f.Field(t, "", "nodes", "{..addresses}"); strings.Contains(nodes, virtualIP) {
		t.Errorf("a Node has the address: %s", nodes)
	}
}

// writesThrough checks the longest gap from before a fault until writes have been taken for a while after it.
func (f floating) writesThrough(t *testing.T, limit time.Duration, fault func()) {
	writer := f.StartImpatientWriter(t, virtualIP)
	fault()
	count := func() int {
		out, _ := f.At(virtualIP).TryKubectl("-n", writer.Namespace, "get", "cm", "-o=name", "--request-timeout=3s")
		return len(strings.Fields(out))
	}
	first := 0
	harness.Eventually(t, "writes after the fault", func() error {
		now := count()
		if first = cmp.Or(first, now); now < first+30 {
			return errors.New("too few have come")
		}
		return nil
	})
	writer.CheckGap(t, limit)
}

func (f floating) failsOver(t *testing.T) {
	shell := func(script string) func(harness.Host) { return func(h harness.Host) { h.Shell(t, script) } }
	signal := func(name, container string) func(harness.Host) {
		return shell("kill -s " + name + " $(docker inspect -f '{{.State.Pid}}' " + container + ")")
	}
	for _, fault := range []struct {
		name         string
		host         int
		strike, mend func(harness.Host)
	}{
		{"API server killed", 3, shell("docker kill kube-apiserver"), shell("docker start kube-apiserver")},
		{"API server frozen", 2, signal("STOP", "kube-apiserver"), signal("CONT", "kube-apiserver")},
		{"agent killed", 1, shell("docker kill api-virtual-ip"), shell("docker start api-virtual-ip")},
		{"agent frozen", 3, signal("STOP", "api-virtual-ip"), signal("CONT", "api-virtual-ip")},
		{"leader unplugged", 1, func(h harness.Host) { h.Cut(t) }, func(h harness.Host) { h.Heal(t) }},
		{"leader powered off", 2, func(h harness.Host) { h.Stop(t) }, func(h harness.Host) { h.Start(t) }},
	} {
		t.Log(fault.name)
		holder := f.giveTo(t, fault.host)
		if strings.HasPrefix(fault.name, "leader") {
			makeLeader(t, f.Lab, fault.host, 1, 2, 4)
		}
		others := slices.DeleteFunc([]int{1, 2, 3}, func(host int) bool { return host == fault.host })
		f.writesThrough(t, failoverGap, func() {
			fault.strike(holder)
			f.awaitOneHolder(t, virtualIP, others...)
		})
		fault.mend(holder)
		f.awaitStatus(t)
	}
	f.RKE(t, "plan", "--detailed-exitcode")
}

func makeLeader(t *testing.T, lab *harness.Lab, host int, members ...int) {
	id := strconv.FormatUint(lab.CheckEtcd(t, members...).Members[host], 16)
	harness.Eventually(t, "the lead to move", func() (err error) {
		for _, member := range members {
			if _, err = lab.Host(member).Etcdctl("move-leader", id); err == nil {
				break
			}
		}
		return err
	})
}

const openHealth = "services: {kube-api: {open_health_checks: true}}\n"

func (f floating) movesFirst(t *testing.T) {
	f.giveTo(t, 1)
	f.use(t, virtualIP, openHealth)
	f.writesThrough(t, plannedGap, func() { f.Up(t).Says(t, "Move the API's address away from node1") })
}

// behindHAProxy runs the manual's example.
func (f floating) behindHAProxy(t *testing.T) {
	_, example, _ := strings.Cut(harness.ReadFile(t, filepath.Join(harness.Root(), "docs", "api-address.md")),
		"```haproxy\n")
	example, _, _ = strings.Cut(example, "```")
	f.WriteFile(t, "haproxy.cfg", strings.NewReplacer("10.0.0.", "10.77.0.1", "/etc/haproxy", f.Dir).Replace(example))
	f.WriteFile(t, "kube-ca.pem", f.Lab.Host(1).ReadFile(t, "/etc/kubernetes/ssl/kube-ca.pem"))
	for page, want := range map[string]string{
		"readyz": "200", "livez": "200", "healthz": "200", "version": "401", "api": "401",
	} {
		url := "https://" + f.Lab.Host(3).Address() + ":6443/" + page
		if got := f.Lab.Host(1).Run(t, "curl", "-sk", "-o/dev/null", "-w%{http_code}", url); got != want {
			t.Errorf("/%s answers %s without a login", page, got)
		}
	}
	balancer := harness.Start(t, f.Lab.Command("haproxy", "-db", "-f", f.Path("haproxy.cfg")))
	f.At("127.0.0.1").AwaitKubectl(t, "node1", "get", "nodes")
	f.Lab.Host(3).Run(t, "docker", "kill", "kube-apiserver")
	balancer.AwaitOutput(t, "node3 is DOWN")
	for range 6 {
		_, err := f.At("127.0.0.1").TryKubectl("get", "--raw=/version")
		harness.NoError(t, err)
	}
	f.Lab.Host(3).Run(t, "docker", "start", "kube-apiserver")
	balancer.AwaitOutput(t, "node3 is UP, reason: Layer7 check passed")
	if strings.Contains(balancer.Output(), "node1 is DOWN") {
		t.Errorf("HAProxy says %s", balancer.Output())
	}
}

func (f floating) upgrades(t *testing.T) {
	f.Config.Version = "v1.34.3"
	f.Configure(t, f.Config)
	// The lab's hosts share a disk, so their pulls stall etcd. Those come before any change.
	run := f.Start(t, "up")
	run.AwaitOutput(t, "Take a snapshot")
	f.writesThrough(t, plannedGap, func() {
		result := run.Wait(t)
		result.Log(t, "the upgrade")
		result.Must(t, "Restart etcd on node1", "Move the API's address away")
	})
}

func (f floating) isChangedAndRemoved(t *testing.T) {
	const next = "10.77.0.101"
	f.use(t, next, "")
	f.Up(t)
	f.awaitOneHolder(t, next, 1, 2, 3)
	f.At(next).Kubectl(t, "get", "nodes")
	f.SetExtra(t, harness.NoPods)
	f.Up(t)
	if left := append(f.holders(virtualIP, 1, 2, 3), f.holders(next, 1, 2, 3)...); len(left) > 0 {
		t.Errorf("hosts %v keep an address", left)
	}
	f.Kubectl(t, "get", "nodes")
}
