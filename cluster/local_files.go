package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"rke/internal/client/state"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/rke1"
	"rke/pki"
)

// Init makes the state file of a new cluster and contacts no host.
func (c *Cluster) Init(request plan.Request) error {
	if c.world.Record.Exists() {
		c.Log.Infof("Successfully Deployed state file at [%s]", c.Paths.State)
		return nil
	}
	lock, err := fleet.LockStateFile(c.Paths.State)
	if err != nil {
		return err
	}
	c.world.Request = request
	return errors.Join(c.files.Save(plan.NewCluster()), lock.Release())
}

func refreshLocalFiles(c *Observed) error {
	if !c.world.MayRefreshLocalFiles() || c.fleet.CheckLease() != nil {
		return nil
	}
	if c.world.StateFileLags {
		if err := refreshStateFile(c); err != nil {
			return err
		}
	}
	if content, due := c.files.Kubeconfig(); due {
		return c.files.WriteKubeconfig(content)
	}
	return nil
}

func refreshStateFile(c *Observed) error {
	if !c.HasLock() {
		lock, err := fleet.LockStateFile(c.Paths.State)
		if err != nil {
			return nil // the run that holds it refreshes the file
		}
		defer func() { _ = lock.Release() }()
		if r, _, err := state.Load(c.Paths.State); err != nil || r.Serial > c.world.Record.Serial {
			return err
		}
	}
	return c.files.WriteState(c.world.StateFile)
}

// Kubeconfig makes one for the user, or with nil the admin's. It writes nothing.
func (c *Observed) Kubeconfig(user *pki.User) (content []byte, err error) {
	w := c.world
	if err := w.CheckStateFile(); err != nil {
		return nil, err
	}
	if user != nil {
		server, _ := w.KubeconfigServer("")
		return w.UserKubeconfig(*user, server)
	}
	if w.Record.Keys, _, err = w.Record.Keys.WithAdmin(w.IssueTime()); err != nil {
		return nil, err
	}
	content, _ = c.files.Kubeconfig()
	return content, nil
}

// GetKubeconfig rebuilds the kubeconfig and points it at a live server.
func (c *Observed) GetKubeconfig() error {
	w := c.world
	content, err := c.Kubeconfig(nil)
	if err != nil {
		return err
	}
	if err := c.files.KeepUnless(c.Paths.Kubeconfig, content); err != nil {
		return err
	}
	if err := c.files.WriteKubeconfig(content); err != nil {
		return err
	}
	if len(w.APIHosts()) == 0 {
		return errors.New("the kubeconfig was written, but no API server is ready. `rke status` shows why")
	}
	return nil
}

// GetStateFile rebuilds the state file from the hosts, whatever has become of the local one.
func GetStateFile(ctx context.Context, file *config.Cluster, o Options) error {
	o.Lenient, o.Scope.SkipWorkers = true, true
	c := newCluster(file, o)
	defer c.Close()
	if err := c.resolve(); err != nil {
		return err
	}
	if err := c.readHosts(ctx, o.Hosts.SSHWait); err != nil {
		return err
	}
	content, err := findState(ctx, c)
	if err != nil {
		return err
	}
	lock, err := fleet.LockStateFile(o.Paths.State)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Release() }()
	if err := c.files.KeepUnless(o.Paths.State, content); err != nil {
		return err
	}
	return c.files.WriteState(content)
}

func findState(ctx context.Context, c *Cluster) ([]byte, error) {
	newest, found, err := c.world.OnlyState()
	if err != nil {
		return nil, err
	}
	if found {
		c.Log.Infof("[state] Found the state on %s (serial %d)", newest.Host.Label(), newest.Serial)
		if unread := c.world.UnreachableList(); len(unread) > 0 {
			c.Log.Warnf("[state] These hosts were not read. "+
				"If one has a newer state, `rke up` takes it up when the host is back:\n  %s", strings.Join(unread,
				"\n  "))
		}
		return newest.Content, nil
	}
	unread := c.world.UnreachableList()
	for _, h := range c.world.Wanted(plan.EtcdOrControlPlane) {
		if h.Seen() && h.FromRKE1(machine.APIServer) {
			content, err := (&rke1.Inspector{World: c.world, Fleet: c.fleet}).StateFile(ctx, h)
			if err == nil {
				c.Log.Infof("[state] Found RKE1's state in the cluster, through %s", h.Label())
				return content, nil
			}
			unread = append(unread, fmt.Sprintf("%s: cannot read RKE1's copy in the cluster: %v", h.Label(), err))
		}
	}
	if len(unread) > 0 {
		return nil, plan.Conclude("no copy of the state was found, but not every host could be asked",
			c.world.MergeAlike(unread), "Mend that and run the command again")
	}
	return nil, errors.New("no etcd or control plane host has a copy of the state. Check that cluster.yml lists " +
		"this cluster's hosts; if they were wiped, `rke etcd snapshot-restore` takes the state from a snapshot")
}
