// Package services says what each component on a node should be: its container, the files and
// certificates that it reads, and how to ask for its health. It performs no I/O.
package services

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/pki"
)

// Input is all that decides what runs on one node.
type Input struct {
	Cluster *config.Cluster // resolved
	Node    config.Node
	Engine  machine.Engine
	System  machine.System
	Prefix  string
	Lineage string
	Keys    pki.Bundle
	// StoreInUse is the root of the host's containerd, if it has one.
	StoreInUse string

	// UnlistedFiles are the files that rke created on the host and that cluster.yml no longer gives it.
	UnlistedFiles map[string]machine.File
	// HeldLimits are the kubelet's thresholds and reserves that stay as they are, each with its value or "" for none.
	HeldLimits machine.Limits

	Issuer, Audiences string // of service-account tokens
	SecondIssuer      string // whose tokens are accepted too
	Encryption        string // an EncryptionConfiguration; empty if Secrets are stored in clear
	Authentication    string // what the host has at AuthenticationFile

	EtcdVersion  config.Version
	EtcdServers  []string // client URLs
	APIServers   []string // internal addresses
	AgentVersion string   // of the rke that runs on the host; empty if there is none
	// RKE1AgentImage, if set, has the program that takes them instead.
	RKE1AgentImage string

	// FormerEtcdAddresses are those that the node's member has to answer at as well, while it moves.
	FormerEtcdAddresses []string
	// UnverifiedKubelets is set while some kubelet still serves a self-signed certificate.
	UnverifiedKubelets bool
}

// Component is one long-lived container with everything that it needs on its host.
type Component struct {
	Container machine.Container
	Files     map[string]machine.File // all that it reads but Leaves, named as in machine.Disk
	// Drops are unlisted files that it would read with their directory, and that must go before it starts.
	Drops     []string
	Leaves    []pki.Leaf
	LeafOwner Owner
}

// Owner is the user and group of a file.
type Owner struct{ UID, GID int }

const stopTimeout = 10 * time.Second

// node is an Input with what every component derives from it.
type node struct {
	Input
	images  config.Images
	version config.Version
}

func newNode(in Input) node {
	return node{Input: in, images: in.Cluster.Images(), version: in.Cluster.Version()}
}

// kind is one way to fill a container's name.
type kind struct {
	name   string
	wanted bool
	build  func() (Component, error)
}

func (n node) kinds() []kind {
	controlPlane := n.Node.IsControlPlane()
	etcd := n.Node.IsEtcd() && !n.Cluster.ExternalEtcd()
	_, _, scheduled := n.Cluster.Schedule()
	return []kind{
		{machine.Etcd, etcd, n.etcd},
		{machine.Snapshots, etcd && scheduled && n.AgentVersion != "", n.snapshotAgent},
		{machine.Snapshots, etcd && scheduled && n.RKE1AgentImage != "", n.rke1Agent},
		{machine.APIServer, controlPlane, n.apiServer},
		{machine.ControllerManager, controlPlane, n.controllerManager},
		{machine.Scheduler, controlPlane, n.scheduler},
		{machine.VirtualIP, controlPlane && n.offersVirtualIP(), n.virtualIPAgent},
		{machine.APIProxy, !controlPlane, n.apiProxy},
		{machine.Containerd, true, n.containerd},
		{machine.Kubelet, true, n.kubelet},
		{machine.KubeProxy, n.Cluster.Services.KubeProxy.Runs(), n.kubeProxy},
	}
}

// Components gives what the node should run, by container name. etcd is in its steady form.
func Components(in Input) (map[string]Component, error) {
	n, components := newNode(in), map[string]Component{}
	for _, kind := range n.kinds() {
		if !kind.wanted {
			continue
		}
		component, err := n.build(kind)
		if err != nil {
			return nil, fmt.Errorf("%s on %s: %w", kind.name, in.Node.Address, err)
		}
		components[kind.name] = component
	}
	return components, nil
}

func (n node) build(k kind) (Component, error) {
	component, err := k.build()
	if err != nil {
		return component, err
	}
	component.Container = n.withDefaults(k.name, component.Container)
	return n.withUserFiles(component)
}

// withDefaults adds what all containers have in common.
func (n node) withDefaults(name string, c machine.Container) machine.Container {
	c.Name = name
	c.Labels = with(c.Labels, machine.NameLabel, name)
	c.StopTimeout = cmp.Or(c.StopTimeout, stopTimeout)
	if n.Engine.SELinux && !c.Privileged {
		// The alternative is to relabel host directories, or to need a policy package on every host.
		c.SecurityOpts = []string{"label=disable"}
	}
	return c
}

// kubernetesContainer is the container of a Kubernetes program, with the user's additions.
func (n node) kubernetesContainer(
	program, image string, f flags, extra config.Service, binds ...string,
) machine.Container {
	return machine.Container{
		Image:      image,
		Entrypoint: []string{"/usr/local/bin/" + program},
		Args:       f.args(extra),
		Env:        slices.Clone(extra.ExtraEnv),
		Binds:      mergeBinds(append([]string{configBind(n.Prefix)}, binds...), extra.ExtraBinds),
		Labels:     map[string]string{machine.VersionLabel: n.version.String()},
	}
}

func with(labels map[string]string, key, value string) map[string]string {
	out := make(map[string]string, len(labels)+1)
	maps.Copy(out, labels)
	out[key] = value
	return out
}

// Digest sums up the container, its files and the given certificates: when it changes, the container
// must be replaced. Taints are left out, since a kubelet uses them only when it first registers.
func (c Component) Digest(leafCerts ...[]byte) string {
	spec := c.Container
	args := slices.DeleteFunc(slices.Clone(spec.Args), func(arg string) bool {
		return strings.HasPrefix(arg, "--"+taintsFlag+"=")
	})
	labels := maps.Clone(spec.Labels)
	delete(labels, machine.SpecLabel)

	text := fmt.Appendf(nil, "%q %q %q %q %q %q %q %q %q %t %t %d\n", spec.Name, spec.Image, spec.Entrypoint, args,
		spec.Env, spec.Binds, labels, spec.User, spec.SecurityOpts, spec.Privileged, spec.RunOnce, spec.StopTimeout)
	if len(spec.Capabilities) > 0 {
		text = fmt.Appendf(text, "capabilities %q\n", spec.Capabilities)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Files)) {
		content := c.Files[name].Content
		text = append(fmt.Appendf(text, "file %q %d\n", name, len(content)), content...)
		if path.IsAbs(name) { // the user's, whose mode can shut its reader out
			text = fmt.Appendf(text, "mode %o\n", c.Files[name].Mode)
		}
	}
	for _, cert := range leafCerts {
		text = append(fmt.Appendf(text, "leaf %d\n", len(cert)), cert...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}
