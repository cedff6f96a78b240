//go:build linux

package harness

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Roles as cluster.yml lists them.
const (
	Etcd         = "etcd"
	ControlPlane = "controlplane"
	Worker       = "worker"
	AllRoles     = "controlplane, etcd, worker"
)

// YAML for Config.Extra.
const (
	// NoExtras leaves out the add-ons that most tests do not need.
	NoExtras = "ingress: {provider: none}\nmonitoring: {provider: none}\n"
	// PlainFlannel also leaves out NetworkPolicy.
	PlainFlannel = NoExtras + "network: {plugin: flannel}\n"
	// NoPods leaves out every add-on. Nodes register, but are never Ready.
	NoPods = NoExtras + "network: {plugin: none}\ndns: {provider: none}\n"
	// Encrypted turns on secrets encryption. No other services can be given beside it.
	Encrypted = "services: {kube-api: {secrets_encryption_config: {enabled: true}}}\n"
)

// SnapshotDir is where the hosts keep snapshots.
const SnapshotDir = "/opt/rke/etcd-snapshots/"

// Node is one entry of cluster.yml's nodes.
type Node struct {
	Host     int
	Roles    string // comma-separated
	Address  string // if not the host's own: a relay's, say
	Internal string // if not the host's own; internal_address is left out where it equals the address
	Name     string // hostname_override, if not the host's own name
	Unnamed  bool   // leaves hostname_override out
	Extra    string // more keys of the entry, as unindented YAML
}

// Nodes gives these hosts the same roles.
func Nodes(roles string, hosts ...int) []Node {
	var nodes []Node
	for _, host := range hosts {
		nodes = append(nodes, Node{Host: host, Roles: roles})
	}
	return nodes
}

// Config is a cluster.yml.
type Config struct {
	Nodes   []Node
	Version string // empty leaves kubernetes_version out
	Extra   string // more top-level keys, as YAML
}

// AllRolesOn is a Config whose hosts have every role.
func AllRolesOn(extra string, hosts ...int) Config {
	return Config{Nodes: Nodes(AllRoles, hosts...), Extra: extra}
}

// Cluster is an operator's directory: cluster.yml, what rke writes beside it, and a home of its own.
type Cluster struct {
	Kube   // through the kubeconfig that rke writes
	Lab    *Lab
	Dir    string
	Config Config // as last written

	binary string // if not the rke under test
}

// Workspace is a new, empty operator's directory, which lasts as long as the lab.
func (l *Lab) Workspace(t testing.TB) *Cluster {
	t.Helper()
	dir, err := os.MkdirTemp(l.Dir, "operator")
	NoError(t, err)
	NoError(t, os.Mkdir(filepath.Join(dir, "home"), 0o700))
	return &Cluster{Lab: l, Dir: dir, Kube: l.Kube(filepath.Join(dir, "kube_config_cluster.yml"))}
}

// Cluster is a new Workspace, configured. Nothing runs until Up.
func (l *Lab) Cluster(t testing.TB, config Config) *Cluster {
	t.Helper()
	c := l.Workspace(t)
	c.Configure(t, config)
	return c
}

// Configure writes cluster.yml and publishes the images that it needs.
func (c *Cluster) Configure(t testing.TB, config Config) {
	t.Helper()
	c.WriteConfig(t, config)
	c.PublishImages(t)
}

// WriteConfig only writes cluster.yml, which may be one that rke refuses.
func (c *Cluster) WriteConfig(t testing.TB, config Config) {
	t.Helper()
	var file strings.Builder
	fmt.Fprintf(&file, "ssh_key_path: %s\n", c.Lab.SSHKey())
	if config.Version != "" {
		fmt.Fprintf(&file, "kubernetes_version: %q\n", config.Version)
	}
	file.WriteString("nodes:\n")
	for _, node := range config.Nodes {
		file.WriteString(node.yaml(c.Lab.Host(node.Host)))
	}
	c.WriteFile(t, "cluster.yml", file.String()+config.Extra+"\n")
	c.Config = config
}

// SetNodes rewrites cluster.yml with these nodes and the settings that it had.
func (c *Cluster) SetNodes(t testing.TB, nodes ...[]Node) {
	t.Helper()
	c.WriteConfig(t, Config{Nodes: slices.Concat(nodes...), Version: c.Config.Version, Extra: c.Config.Extra})
}

// SetExtra rewrites cluster.yml with these settings, and the nodes and version that it had.
func (c *Cluster) SetExtra(t testing.TB, extra string) {
	t.Helper()
	c.WriteConfig(t, Config{Nodes: c.Config.Nodes, Version: c.Config.Version, Extra: extra})
}

func (n Node) yaml(host Host) string {
	address := cmp.Or(n.Address, host.Address())
	entry := "address: " + address + "\n"
	if !n.Unnamed {
		entry += "hostname_override: " + cmp.Or(n.Name, host.Name()) + "\n"
	}
	entry += "user: rke\nrole: [" + n.Roles + "]\n"
	if internal := cmp.Or(n.Internal, host.Address()); internal != address {
		entry += "internal_address: " + internal + "\n"
	}
	return "  - " + strings.ReplaceAll(strings.TrimSpace(entry+n.Extra), "\n", "\n    ") + "\n"
}

// PublishImages publishes what `rke images` prints.
func (c *Cluster) PublishImages(t testing.TB) {
	t.Helper()
	c.Lab.Publish(t, strings.Fields(c.RKE(t, "images").Stdout)...)
}

// Path is the path of a file in the operator's directory.
func (c *Cluster) Path(name string) string { return filepath.Join(c.Dir, name) }

// WriteFile writes a file in the operator's directory.
func (c *Cluster) WriteFile(t testing.TB, name, content string) {
	t.Helper()
	writeFile(t, c.Path(name), content)
}

// ReadFile returns a file of the operator's directory.
func (c *Cluster) ReadFile(t testing.TB, name string) string {
	t.Helper()
	return ReadFile(t, c.Path(name))
}

// CopyIn copies files of the machine's to the operator's directory.
func (c *Cluster) CopyIn(t testing.TB, paths ...string) {
	t.Helper()
	for _, path := range paths {
		c.WriteFile(t, filepath.Base(path), ReadFile(t, path))
	}
}

// Command is rke in the operator's directory. Set its Stdin or add to its Env, then Run or Start it.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	cmd := c.Lab.Command(cmp.Or(c.binary, Binary()), args...)
	cmd.Dir = c.Dir
	cmd.Env = append(cmd.Env, "HOME="+c.Path("home"))
	return cmd
}

// Try runs rke, whatever its exit code, and logs what it printed.
func (c *Cluster) Try(t testing.TB, args ...string) Result {
	t.Helper()
	result := Run(t, c.Command(args...))
	result.Log(t, "rke "+strings.Join(args, " "))
	return result
}

// Answer runs rke with a line to read from a pipe.
func (c *Cluster) Answer(t testing.TB, line string, args ...string) Result {
	t.Helper()
	cmd := c.Command(args...)
	cmd.Stdin = strings.NewReader(line + "\n")
	return Run(t, cmd)
}

// RKE runs rke, which must succeed.
func (c *Cluster) RKE(t testing.TB, args ...string) Result {
	t.Helper()
	result := c.Try(t, args...)
	if result.Code != 0 {
		t.FailNow()
	}
	return result
}

// Up runs `rke up`, which must succeed.
func (c *Cluster) Up(t testing.TB, flags ...string) Result {
	t.Helper()
	return c.RKE(t, append([]string{"up"}, flags...)...)
}

// Start starts rke in the background.
func (c *Cluster) Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return Start(t, c.Command(args...))
}

// Hosts are the numbers of the configured hosts that have the role; "" matches every host.
func (c *Cluster) Hosts(role string) []int {
	var hosts []int
	for _, node := range c.Config.Nodes {
		if strings.Contains(node.Roles, role) {
			hosts = append(hosts, node.Host)
		}
	}
	return hosts
}

// Containers lists the Docker containers of every configured host.
func (c *Cluster) Containers(t testing.TB) Containers {
	t.Helper()
	return c.Lab.Containers(t, c.Hosts("")...)
}
