// Package cluster has the operations. Each observes the cluster, gives the planner a goal, and runs the loop.
package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"rke/internal/apply"
	"rke/internal/client/snapshot"
	"rke/internal/client/state"
	"rke/internal/fleet"
	"rke/internal/observe"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/record"
	"rke/internal/tools/ui"
	"rke/services"
)

// Options are the settings that all commands share.
type Options struct {
	Paths    config.Paths
	Log      *logrus.Logger
	Progress *ui.Progress
	Version  string // of this rke
	Hosts    fleet.Options
	Scope    plan.Scope

	LockTimeout time.Duration
	WaitTimeout time.Duration // if set, replaces the deadline of each wait
	// FromOtherCluster lets a snapshot's name stand for a file that another lineage wrote.
	FromOtherCluster bool
	// Lenient lets a command that changes no component go on with a file that `up` would refuse.
	Lenient bool
	// ByHostsState lets a command that changes nothing go by the hosts' copy if there is no state file.
	ByHostsState bool
	Identities   []snapshot.Identity
}

// Cluster is one command's hold on cluster.yml and the state file. Only one goroutine may use it.
type Cluster struct {
	Options
	file     *config.Cluster // as read, with nothing resolved
	world    *plan.World
	fleet    *fleet.Fleet
	observer *observe.Observer
	files    *apply.Files
	// heldVersion, if set, replaces the file's kubernetes_version.
	heldVersion string
	// gone are the hosts of cluster.yml that the operator says will stay off.
	gone []config.Node
	// borrowsState is set if there is no state file, and the record is a host's.
	borrowsState bool
	// stateAsFound is the state file of a rescue, readable or not.
	stateAsFound []byte
}

func newCluster(file *config.Cluster, o Options) *Cluster {
	o.Hosts.Log = o.Log
	w, f := &plan.World{Now: time.Now(), Paths: o.Paths, Scope: o.Scope}, fleet.New(file, o.Hosts)
	w.Request.AgentVersions = apply.AgentVersions(o.Version)
	if archive := o.Hosts.Archive; archive != nil {
		w.Archive = archive.Contents()
	}
	return &Cluster{
		Options: o, file: file, world: w, fleet: f,
		observer: &observe.Observer{World: w, Fleet: f},
		files:    &apply.Files{World: w, Log: o.Log, CheckLease: f.CheckLease},
	}
}

// Open reads the state file. It contacts no host.
func Open(file *config.Cluster, o Options) (*Cluster, error) {
	r, content, err := state.Load(o.Paths.State)
	if err != nil {
		return nil, err
	}
	c := newCluster(file, o)
	c.world.SetRecord(r, content)
	return c, c.resolve()
}

// OpenForRescue is Open for a cluster whose state file may be missing or damaged, and whose cluster.yml
// is yet to be judged by a snapshot. Hosts named as gone count as deleted from cluster.yml.
func OpenForRescue(file *config.Cluster, o Options, goneNames []string) (*Cluster, error) {
	var gone []config.Node
	kept := *file
	listed := config.Identify(file.Nodes, nil) // so that an address names one node
	kept.Nodes = slices.Clone(listed)
	for _, name := range goneNames {
		isIt := func(n config.Node) bool { return plan.IsCalled(n, name) }
		i := slices.IndexFunc(listed, isIt)
		if i < 0 {
			return nil, fmt.Errorf("--gone: %s has no node with the name or address %q", o.Paths.Config, name)
		}
		gone, kept.Nodes = append(gone, listed[i]), slices.DeleteFunc(kept.Nodes, isIt)
	}
	r, content, err := state.Load(o.Paths.State)
	if errors.Is(err, record.ErrNewerFormat) {
		return nil, err
	} else if err != nil {
		o.Log.Warnf("[state] Going on without %s: %v", o.Paths.State, errors.Unwrap(err))
	}
	o.Lenient = true
	c := newCluster(&kept, o)
	c.gone, c.stateAsFound = gone, c.files.ReadState()
	c.world.SetRecord(r, content)
	return c, c.resolve()
}

// Close releases the lock and the connections.
func (c *Cluster) Close() { c.fleet.Close() }

// HasLock reports whether the run took the lock, which it does only to change something.
func (c *Cluster) HasLock() bool { return c.fleet.Locked() }

// World is what is known of the cluster.
func (c *Cluster) World() *plan.World { return c.world }

// resolve makes cluster.yml the wanted cluster, under the present record.
func (c *Cluster) resolve() error {
	file := *c.file
	file.KubernetesVersion = cmp.Or(c.heldVersion, file.KubernetesVersion)
	if err := c.world.Resolve(file); err != nil && !c.Lenient {
		return fmt.Errorf("%s: %w", c.Paths.Config, err)
	} else if err != nil {
		c.Log.Warnf("%s does not fit the cluster, and `rke up` will refuse it: %v", c.Paths.Config, err)
		c.world.ResolveAsRunning(file)
	}
	if !c.Lenient {
		if err := services.Check(c.world.Config); err != nil {
			return fmt.Errorf("%s: %w", c.Paths.Config, err)
		}
	}
	c.observer.ForgetAddons()
	return c.fleet.UseKeys(c.world.Record)
}

// resolveStrictly ends a rescue's leniency, once there is a record that cluster.yml has to fit.
func (c *Cluster) resolveStrictly() error {
	c.Lenient = false
	return c.resolve()
}

// KnownAddresses reads a flag that may also name hosts that only a state file lists.
func (c *Cluster) KnownAddresses(flag string, names []string) (map[string]bool, error) {
	if !c.Lenient || c.world.Record.Exists() {
		return c.world.KnownAddresses(flag, names)
	}
	// A host's copy of the state may yet bring hosts that cluster.yml leaves out.
	addresses := map[string]bool{}
	for _, name := range names {
		listed, err := c.world.Addresses(flag, []string{name})
		if maps.Copy(addresses, listed); err != nil {
			addresses[name] = true
		}
	}
	return addresses, nil
}

// RequireState is for commands that have no meaning without a state file.
func (c *Cluster) RequireState() error {
	if c.world.Record.Exists() {
		return nil
	}
	return errors.New("there is no state file at " + c.Paths.State +
		". If the cluster exists, rebuild the file with `rke util get-state-file`; if not, run `rke up`")
}
