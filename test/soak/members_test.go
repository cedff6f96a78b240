//go:build soak

package soak

import (
	"slices"
	"strings"
	"testing"

	"rke/test/harness"
)

// changeMembers makes one change with a client writing, and checks the plan, etcd and the Nodes.
func changeMembers(t *testing.T, c *harness.Cluster, change func()) (harness.EtcdCluster, harness.Result) {
	t.Helper()
	writer := c.Via(1).StartWriter(t, 1)
	change()
	result := c.UpAsPlanned(t)
	writer.Check(t)
	c.AwaitNodes(t, c.Hosts("")...)
	return c.Lab.CheckEtcd(t, c.Hosts(harness.Etcd)...), result
}

// wipeScript is what operators run to reuse a host without reinstalling it.
const wipeScript = `docker ps -aq | xargs docker rm -f
awk '$2 ~ "^/var/lib/kubelet/" {print $2}' /proc/mounts | sort -r | xargs -r umount -l
rm -rf /etc/kubernetes /etc/cni /opt/cni /var/lib/etcd /var/lib/cni /var/lib/kubelet /var/lib/rancher`

func TestMembersResize(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 3)
	c := lab.Cluster(t, harness.AllRolesOn(harness.NoExtras, 1))
	c.UpAsPlanned(t)
	etcd := lab.CheckEtcd(t, 1)
	change := func(t *testing.T, newIdentityOn int, do func()) harness.Result {
		now, result := changeMembers(t, c, do)
		if now.ID != etcd.ID || newIdentityOn != 0 && now.Members[newIdentityOn] == etcd.Members[newIdentityOn] {
			t.Errorf("etcd was %x and is %x", etcd, now)
		}
		etcd = now
		return result
	}
	withoutEtcd := harness.Nodes("controlplane, worker", 1)
	harness.PlayScenes(t,
		harness.Scene{Name: "from one to three", Play: func(t *testing.T) {
			change(t, 0, func() {
				c.SetNodes(t, c.Config.Nodes, harness.Nodes("etcd, worker", 2), harness.Nodes(harness.Etcd, 3))
			})
		}},
		harness.Scene{Name: "a script wipes a node with no reboot", Play: func(t *testing.T) {
			change(t, 2, func() { lab.Host(2).Shell(t, wipeScript) })
			c.CheckPodNetwork(t, 2, 1)
		}},
		harness.Scene{Name: "a worker joins while another is down", Play: func(t *testing.T) {
			addBesideDeadWorker(t, c)
		}},
		harness.Scene{Name: "all three are replaced", Play: func(t *testing.T) {
			lab.Host(5).Start(t)
			lab.Host(6).Start(t)
			change(t, 0, func() { c.SetNodes(t, withoutEtcd, harness.Nodes(harness.Etcd, 4, 5, 6)) })
			lab.Host(2).CheckCleaned(t)
			lab.Host(3).CheckCleaned(t)
		}},
		harness.Scene{Name: "from three to one", Play: func(t *testing.T) {
			change(t, 0, func() { c.SetNodes(t, withoutEtcd, harness.Nodes(harness.Etcd, 6)) }).Says(t, "no redundancy")
		}},
	)
}

func addBesideDeadWorker(t *testing.T, c *harness.Cluster) {
	c.Lab.Host(2).Stop(t)
	c.Lab.Host(4).Start(t)
	before := c.Lab.Containers(t, 1, 3)
	c.SetNodes(t, c.Config.Nodes, harness.Nodes(harness.Worker, 4))
	c.Try(t, "up", "--ssh-wait", "0s").MustFail(t, "node2 (10.77.0.12) is down and was not evicted")
	c.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=0", "node/node4")
	before.CheckKept(t, c.Lab.Containers(t, 1, 3),
		"etcd", "kube-apiserver", "nginx-proxy", "containerd", "kubelet", "kube-proxy")
	c.Lab.Host(2).Start(t)
	c.Lab.CheckEtcd(t, 1, 2, 3)
	c.AwaitNodes(t, 1, 2, 3, 4)
}

// TestMembersRoles adds and drops each role from each set of roles: 18 changes, three in a run.
func TestMembersRoles(t *testing.T) {
	t.Parallel()
	walks := map[int][]string{
		2: {"e", "ec", "c", "cw", "w", "ew", "e"},
		3: {"w", "cw", "c", "ec", "e", "ew", "w"},
		4: {"ecw", "ew", "ecw", "cw", "ecw", "ec", "ecw"},
	}
	nodesAt := func(turn int) []harness.Node {
		nodes := harness.Nodes(harness.AllRoles, 1)
		spell := strings.NewReplacer("e", "etcd,", "c", "controlplane,", "w", "worker,")
		for host := 2; host <= 4; host++ {
			roles := strings.TrimSuffix(spell.Replace(walks[host][turn]), ",")
			nodes = append(nodes, harness.Node{Host: host, Roles: roles})
		}
		return nodes
	}
	c := harness.NewLab(t, 4).Cluster(t, harness.Config{Nodes: nodesAt(0), Extra: harness.NoExtras})
	c.Up(t)
	const nodeUIDs = "-o=jsonpath={.items[*].metadata.uid}"
	uids, etcd := c.Kubectl(t, "get", "nodes", nodeUIDs), c.Lab.CheckEtcd(t, c.Hosts(harness.Etcd)...)

	var scenes []harness.Scene
	for turn := 1; turn < len(walks[2]); turn++ {
		var name []string
		for host := 2; host <= 4; host++ {
			name = append(name, walks[host][turn-1]+" to "+walks[host][turn])
		}
		scenes = append(scenes, harness.Scene{Name: strings.Join(name, ", "), Play: func(t *testing.T) {
			before := c.Containers(t)
			now, _ := changeMembers(t, c, func() { c.SetNodes(t, nodesAt(turn)) })
			for host, id := range now.Members {
				if old, was := etcd.Members[host]; was && old != id {
					t.Errorf("host %d kept the etcd role but not its member", host)
				}
			}
			etcd = now
			if got := c.Kubectl(t, "get", "nodes", nodeUIDs); got != uids {
				t.Errorf("the Nodes were %s and are %s", uids, got)
			}
			after := c.Containers(t)
			before.CheckKept(t, after, "containerd")
			checkRoles(t, c, after)
		}})
	}
	harness.PlayScenes(t, scenes...)
}

func checkRoles(t *testing.T, c *harness.Cluster, containers harness.Containers) {
	for _, host := range c.Hosts("") {
		name := c.Lab.Host(host).Name()
		has := func(role string) bool { return slices.Contains(c.Hosts(role), host) }
		for component, want := range map[string]bool{
			"etcd": has(harness.Etcd), "kube-apiserver": has(harness.ControlPlane),
			"kube-scheduler": has(harness.ControlPlane), "nginx-proxy": !has(harness.ControlPlane),
		} {
			if _, got := containers[name+"/"+component]; got != want {
				t.Errorf("%s has %s: %t, want %t", name, component, got, want)
			}
		}
		labels := c.Kubectl(t, "get", "node", name, "-o=jsonpath={.metadata.labels}")
		for _, role := range []string{harness.Etcd, harness.ControlPlane, harness.Worker} {
			if strings.Contains(labels, `"node-role.kubernetes.io/`+role+`"`) != has(role) {
				t.Errorf("%s is wrongly labelled as to %s: %s", name, role, labels)
			}
		}
		spec := c.Kubectl(t, "get", "node", name, "-o=jsonpath={.spec}")
		tainted := strings.Contains(spec, "node-role.kubernetes.io/")
		if tainted == has(harness.Worker) || strings.Contains(spec, "unschedulable") {
			t.Errorf("%s is wrongly tainted or cordoned: %s", name, spec)
		}
	}
}
