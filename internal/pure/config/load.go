package config

import (
	"errors"
	"os"
	"reflect"

	utilio "k8s.io/utils/io"
)

// The limits of a file.
const (
	MaxFileSize = 4 << 20
	MaxDepth    = 64
	MaxValues   = 500_000 // keys and values, with aliases expanded
	MaxNodes    = 5000

	maxExpandedSize = 64 << 20
	maxProblems     = 1000
)

// Parse reads cluster.yml and fills in every default but the Pinned ones.
// The Cluster is never nil: after errors it holds what could be read.
func Parse(data []byte) (*Cluster, Report) { return parse(data, false, nil) }

// Load is Parse for a file. The error says only that the file could not be read.
func Load(path string) (*Cluster, Report, error) { return load(path, false, nil) }

// LoadLocal is Load for --local, where the file's nodes do not count and may be left out.
func LoadLocal(path string) (*Cluster, Report, error) { return load(path, true, nil) }

// Validate is Load that also reports, by line, what Resolve would refuse, and then what check finds.
// check gets a resolved cluster in which secrets are blank, and is not called for a file that has errors.
func Validate(path string, running Pinned, check func(*Cluster) error) (*Cluster, Report, error) {
	return load(path, false, func(r *reader, root place, c *Cluster) {
		if resolved := c.resolve(r, root, running); len(r.errors.list) == 0 {
			r.failWith(root, check(resolved.withBlankSecrets()))
		}
	})
}

// furtherCheck gets a file that has its defaults.
type furtherCheck func(r *reader, root place, c *Cluster)

func load(path string, local bool, further furtherCheck) (*Cluster, Report, error) {
	data, err := readFile(path)
	if err != nil && !errors.Is(err, utilio.ErrLimitReached) { // parse reports the size
		return nil, Report{}, err
	}
	c, report := parse(data, local, further)
	return c, report, nil
}

// readFile stops with ErrLimitReached one byte past MaxFileSize.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return utilio.ReadAtMost(f, MaxFileSize+1)
}

func parse(data []byte, local bool, further furtherCheck) (*Cluster, Report) {
	var r reader
	c := new(Cluster)
	root, ok := r.read(data, c)
	if !ok {
		return c, r.report()
	}
	if local {
		c = Local(c)
	} else {
		r.checkNodes(root, c)
	}
	r.checkRetired(root)
	r.checkCluster(root, c)
	r.checkImages(root, c)
	r.checkServices(root.key("services"), c)
	r.checkRanges(root, c)
	r.checkAddons(root, c)
	r.checkCharts(root.key("charts"), c.Charts)
	r.checkCloud(root.key("cloud_provider"), &c.CloudProvider)
	r.checkKubeletSettings(root, c)
	r.checkFiles(root.key("files"), c)
	r.checkFlags(root, c)
	r.checkFlagRules(root.key("services"), c)
	r.checkDocuments(root, c)
	r.checkAddresses(root, c, r.warn)
	r.checkVirtualIP(root.key("api_virtual_ip"), c)
	r.checkOpenHealth(root, c)
	checkKubeletPaths(root, c, r.warn)
	c.fillDefaults(root)
	c.Ignored = r.ignored(root, c.Nodes)
	if further != nil {
		further(&r, root, c)
	}
	return c, r.report()
}

// read decodes the text into c. It is false if there is nothing to check.
func (r *reader) read(data []byte, c *Cluster) (place, bool) {
	document, ok := r.parseYAML(data)
	if !ok || document == nil {
		return place{line: 1}, ok
	}
	if !r.checkLimits(document) {
		return place{}, false
	}
	root := place{line: 1, value: r.expand(document)}
	if nodes := root.key("nodes"); nodes.value != nil && len(nodes.value.items) > MaxNodes {
		r.fail(nodes,
			"%d nodes are more than the limit of %d, which is also Kubernetes' own", len(nodes.value.items), MaxNodes)
		return place{}, false
	}
	d := decoder{reader: r, fields: map[reflect.Type][]field{}}
	d.decode(root, reflect.ValueOf(c).Elem(), "")
	return root, !root.value.rejected
}

// Local gives a copy of c whose only node is this machine. A nil c stands for no file.
func Local(c *Cluster) *Cluster {
	var local Cluster
	if c == nil {
		local.fillDefaults(place{})
	} else {
		local = *c
	}
	local.BastionHost = Bastion{}
	local.Nodes = []Node{{
		Address: "127.0.0.1", InternalAddress: "127.0.0.1", HostnameOverride: "localhost", User: "root",
		DockerSocket: defaultDockerSocket, Role: []string{RoleControlPlane, RoleWorker, RoleEtcd},
	}}
	if local.ExternalEtcd() {
		local.Nodes[0].Role = []string{RoleControlPlane, RoleWorker}
	}
	return &local
}
