package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rke/docker"
	"rke/hosts"
	"rke/internal/client/state"
	"rke/internal/pure/config"
	"rke/internal/tools/parallel"
	"rke/internal/tools/retry"
	"rke/internal/tools/ui"
)

const dindStartTimeout = 2 * time.Minute

// dindLabel on its nodes is how a state file tells of --dind.
const dindLabel = "rke.io/dind"

// IsDind reports whether a node is a container of a --dind cluster.
func IsDind(n config.Node) bool { return n.Labels[dindLabel] == "true" }

// Dind is a cluster's nodes as Docker-in-Docker containers on this machine.
type Dind struct {
	file     *config.Cluster
	paths    config.Paths
	progress *ui.Progress
	engine   *docker.Engine
	owner    string
	found    []docker.Dind
}

// OpenDind lists the containers that exist.
func OpenDind(ctx context.Context, file *config.Cluster, paths config.Paths, progress *ui.Progress) (*Dind, error) {
	for _, n := range config.Identify(file.Nodes, nil) {
		if n.Address != n.Host() {
			return nil, fmt.Errorf("--dind names each container after its node's address, and %s is that of "+
				"several: give each node its own", n.Host())
		}
	}
	owner, err := filepath.Abs(paths.State)
	if err != nil {
		return nil, err
	}
	engine, err := docker.Connect(ctx, hosts.Local("").DialDocker, docker.Options{Login: Login(file)})
	if err != nil {
		return nil, err
	}
	d := &Dind{file: file, paths: paths, progress: progress, engine: engine, owner: owner}
	d.found, err = engine.Dinds(ctx)
	return d, err
}

func dindName(n config.Node) string { return "rke-dind-" + strings.ReplaceAll(n.Address, ":", "-") }

func (d *Dind) containerOf(n config.Node) (docker.Dind, bool) {
	i := slices.IndexFunc(d.found, func(c docker.Dind) bool { return c.Name == dindName(n) })
	if i < 0 {
		return docker.Dind{}, false
	}
	return d.found[i], true
}

// checkOwners keeps off the containers of another cluster whose file has the same addresses.
// One whose state file is gone, as after a directory was moved, is anyone's.
func (d *Dind) checkOwners() error {
	for _, n := range d.file.Nodes {
		c, exists := d.containerOf(n)
		if !exists || c.Owner == d.owner {
			continue
		}
		theirs, err := os.Stat(c.Owner)
		if ours, _ := os.Stat(d.owner); err == nil && (ours == nil || !os.SameFile(ours, theirs)) {
			return fmt.Errorf("container %s belongs to the cluster of %s, so nothing was changed. "+
				"Remove that cluster, or give this node another address", c.Name, c.Owner)
		}
	}
	return nil
}

// Start makes each node's container run, and waits for its Docker.
func (d *Dind) Start(ctx context.Context, settings docker.DindOptions) (err error) {
	if err := d.checkOwners(); err != nil {
		return err
	}
	settings.Image = d.file.DindImage()
	// One at a time, since Docker hands out addresses in order, and a restarted node needs its old one.
	for _, n := range d.file.Nodes {
		if c, _ := d.containerOf(n); c.Address != "" {
			continue
		}
		task := d.progress.Begin("dind", n.Name(), "Start container "+dindName(n))
		err := d.start(ctx, n, settings)
		if task.End(err); err != nil {
			return err
		}
	}
	d.found, err = d.engine.Dinds(ctx)
	return err
}

func (d *Dind) start(ctx context.Context, n config.Node, settings docker.DindOptions) error {
	name := dindName(n)
	_, existed := d.containerOf(n)
	if !existed {
		container := docker.Dind{Name: name, Node: n.Name(), Owner: d.owner}
		if err := d.engine.CreateDind(ctx, container, settings); err != nil {
			return err
		}
	}
	err := retry.Within(dindStartTimeout, func(ctx context.Context) error {
		if err := d.engine.Start(ctx, name); err != nil {
			return err
		}
		return retry.Until(ctx, 300*time.Millisecond, func() error {
			ended, err := d.engine.DindReady(ctx, name)
			if ended {
				return retry.Fatal(err)
			}
			return err
		})
	})(ctx)
	if err != nil && !existed && ctx.Err() == nil { // it holds nothing, and the next try may bring other settings
		return errors.Join(err, d.engine.RemoveDind(ctx, name))
	}
	return err
}

// Cluster is the file with the containers' addresses in place of its own. recorded are the state's nodes.
func (d *Dind) Cluster(recorded []config.Node) (*config.Cluster, error) {
	file := *d.file
	file.BastionHost, file.Nodes = config.Bastion{}, nil
	for _, n := range d.file.Nodes {
		c, _ := d.containerOf(n)
		if c.Address == "" {
			return nil, fmt.Errorf("container %s does not run; `rke up --dind` starts it", dindName(n))
		}
		for _, old := range recorded {
			if old.Name() == n.Name() && old.Address != c.Address {
				return nil, fmt.Errorf("container %s has the address %s, and the cluster knows it as %s. "+
					"Restart it when that address is free, or begin anew after `rke remove --dind`",
					c.Name, c.Address, old.Address)
			}
		}
		labels := map[string]string{dindLabel: "true"}
		maps.Copy(labels, n.Labels)
		file.Nodes = append(file.Nodes, config.Node{
			Address: c.Address, InternalAddress: c.Address, HostnameOverride: n.Name(),
			Role: n.Role, Labels: labels, Taints: n.Taints,
			User: "root", DockerSocket: config.Local(nil).Nodes[0].DockerSocket,
		})
	}
	return &file, d.checkOwners()
}

// Connect is for Options.Link. It also finds the containers of nodes that have left the file.
func (d *Dind) Connect(_ context.Context, n config.Node) (Link, error) {
	for _, c := range d.found {
		listed := slices.ContainsFunc(d.file.Nodes, func(n config.Node) bool { return dindName(n) == c.Name })
		if c.Address == n.Address && (listed || c.Node == n.Name()) {
			return d.engine.DindLink(c.Name), nil
		}
	}
	return nil, errors.New("its container does not run")
}

// Containers are those that Remove deletes.
func (d *Dind) Containers() ([]docker.Dind, error) {
	return slices.DeleteFunc(slices.Clone(d.found), func(c docker.Dind) bool {
		listed := slices.ContainsFunc(d.file.Nodes, func(n config.Node) bool { return dindName(n) == c.Name })
		return c.Owner != d.owner && !listed
	}), d.checkOwners()
}

// Remove deletes the cluster's containers with all that they hold, and then its local files.
func (d *Dind) Remove(ctx context.Context) error {
	containers, err := d.Containers()
	if err != nil {
		return err
	}
	lock, err := LockStateFile(d.paths.State)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Release() }()
	err = errors.Join(parallel.Each(DefaultConcurrency, containers, func(c docker.Dind) error {
		task := d.progress.Begin("dind", c.Node, "Remove container "+c.Name)
		err := d.engine.RemoveDind(ctx, c.Name)
		task.End(err)
		return err
	})...)
	for _, path := range []string{d.paths.Kubeconfig, d.paths.State} {
		if err == nil {
			err = state.Delete(path)
		}
	}
	return err
}
