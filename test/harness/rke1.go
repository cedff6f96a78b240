//go:build linux

package harness

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rke/internal/tools/shareddir"
)

// NewRKE1 starts a lab and rebuilds on it the running cluster of the RKE1 fixture: all-role hosts 1 to 3
// and, if asked, the worker host 4. The operator's directory holds RKE1's cluster.yml, state file and
// kubeconfig; call PublishImages before rke needs its own images. Without the fixture it skips the test.
// Until a node is taken over, `kubectl exec` does not work on it.
func NewRKE1(t testing.TB, withWorker bool) *Cluster {
	t.Helper()
	return NewRKE1Under(t, "", withWorker)
}

// NewRKE1Under is NewRKE1 with the fixture moved to where RKE1 puts things under a prefix_path.
func NewRKE1Under(t testing.TB, prefix string, withWorker bool) *Cluster {
	t.Helper()
	fixture := shareddir.Path(t, "rke1-fixture")
	operator, nodes := fixture, Nodes(AllRoles, 1, 2, 3)
	if withWorker {
		operator, nodes = filepath.Join(fixture, "with-worker"), append(nodes, Node{Host: 4, Roles: Worker})
	}
	lab := NewLab(t, len(nodes))
	c := lab.Workspace(t)
	c.Config.Nodes = nodes
	c.CopyIn(t, filepath.Join(operator, "cluster.yml"), filepath.Join(operator, "cluster.rkestate"),
		filepath.Join(fixture, "kube_config_cluster.yml"), lab.SSHKey())
	if prefix != "" {
		c.WriteFile(t, "cluster.yml", c.ReadFile(t, "cluster.yml")+"prefix_path: "+prefix+"\n")
		c.WriteFile(t, "cluster.rkestate",
			strings.ReplaceAll(c.ReadFile(t, "cluster.rkestate"), `"prefixPath": "/"`, `"prefixPath": "`+prefix+`"`))
	}
	lab.Publish(t, RKE1Images(t, c.Path("cluster.rkestate"),
		"etcd", "alpine", "kubernetes", "podInfraContainer",
		"flannel", "flannelCni", "coredns", "corednsAutoscaler")...)

	for _, number := range c.Hosts(Etcd) {
		lab.Host(number).rebuild(t, fixture, prefix)
	}
	if withWorker {
		lab.Host(4).rebuild(t, operator, prefix)
		c.describeWorker(t, lab.Host(4))
	}
	c.awaitRKE1(t)
	return c
}

// RKE1Images gives the images that a state file of RKE1's has under these keys.
func RKE1Images(t testing.TB, stateFile string, keys ...string) []string {
	t.Helper()
	var state struct {
		CurrentState struct {
			RKEConfig struct{ SystemImages map[string]string }
		}
	}
	NoError(t, json.Unmarshal([]byte(ReadFile(t, stateFile)), &state))
	var images []string
	for _, key := range keys {
		images = append(images, state.CurrentState.RKEConfig.SystemImages[key])
	}
	return images
}

type inspectedContainer struct {
	Name               string
	Config, HostConfig map[string]any
	State              struct{ Running bool }
}

// UnpackRKE1 gives the host the files that it had in the fixture.
func (h Host) UnpackRKE1(t testing.TB, fixture string) {
	t.Helper()
	h.unpack(t, fixture, "")
}

func (h Host) unpack(t testing.TB, fixture, prefix string) {
	t.Helper()
	h.Run(t, "mkdir", "-p", prefix+"/")
	archives, err := filepath.Glob(filepath.Join(fixture, h.Name(), "*.tar.gz"))
	NoError(t, err)
	for _, archive := range archives {
		h.feed(t, ReadFile(t, archive), "tar", "xz", "-C", prefix+"/")
	}
}

// rebuild unpacks the host's files and recreates its containers. The kubelet recreates the pods.
func (h Host) rebuild(t testing.TB, fixture, prefix string) {
	t.Helper()
	h.unpack(t, fixture, prefix)
	var containers []inspectedContainer
	inspected := underPrefix(prefix).Replace(ReadFile(t, filepath.Join(fixture, h.Name(), "containers.json")))
	NoError(t, json.Unmarshal([]byte(inspected), &containers))
	// Docker lists the newest first, and the sidekick must exist before those that use its volume.
	for _, container := range slices.Backward(containers) {
		if !strings.HasPrefix(container.Name, "/k8s_") {
			h.recreate(t, container)
		}
	}
}

// underPrefix moves the sources of the binds that RKE1 moves, and the kubelet's directory on both sides of its bind.
func underPrefix(prefix string) *strings.Replacer {
	kubelet := prefix + "/var/lib/kubelet"
	pairs := []string{
		`"/var/lib/kubelet:/var/lib/kubelet:`, `"` + kubelet + ":" + kubelet + ":",
		"--root-dir=/var/lib/kubelet", "--root-dir=" + kubelet,
	}
	for _, dir := range []string{
		"/etc/kubernetes", "/var/lib/etcd", "/var/lib/cni", "/var/lib/cri-dockerd", "/var/log/kube-audit",
	} {
		pairs = append(pairs, `"`+dir+":", `"`+prefix+dir+":")
	}
	return strings.NewReplacer(pairs...)
}

func (h Host) recreate(t testing.TB, c inspectedContainer) {
	t.Helper()
	name := strings.TrimPrefix(c.Name, "/")
	image, _ := c.Config["Image"].(string)
	c.Config["HostConfig"] = c.HostConfig
	request, err := json.Marshal(c.Config)
	NoError(t, err)
	h.Run(t, "docker", "pull", "-q", image)
	h.feed(t, string(request), "curl", "-sS", "--fail-with-body", "--unix-socket", "/run/docker.sock", "--json", "@-",
		"http://docker/containers/create?name="+name)
	if c.State.Running {
		h.Run(t, "docker", "start", name)
	}
}

// describeWorker gives the Node what RKE1 gave it: the fixture's etcd data is older than the worker.
func (c *Cluster) describeWorker(t testing.TB, worker Host) {
	t.Helper()
	c.AwaitKubectl(t, worker.Name(), "label", "node", worker.Name(), "node-role.kubernetes.io/worker=true")
	c.Kubectl(t, "annotate", "node", worker.Name(),
		"rke.cattle.io/external-ip="+worker.Address(), "rke.cattle.io/internal-ip="+worker.Address())
}

// awaitRKE1 asks the hosts first, since etcd's old data says that everything is ready already.
func (c *Cluster) awaitRKE1(t testing.TB) {
	t.Helper()
	for _, number := range c.Hosts("") {
		host := c.Lab.Host(number)
		host.Await(t, "cluster DNS from "+host.Name(),
			"timeout", "3", "busybox", "nslookup", "-type=a", "kubernetes.default.svc.cluster.local", "10.43.0.10")
	}
	c.AwaitNodes(t, c.Hosts("")...)
	for _, workload := range []string{"daemonset/kube-flannel", "deployment/coredns", "deployment/coredns-autoscaler"} {
		c.Kubectl(t, "-n", "kube-system", "rollout", "status", "--timeout", Patience.String(), workload)
	}
}
