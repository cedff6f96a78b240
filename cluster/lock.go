package cluster

import (
	"bytes"
	"context"
	"errors"

	"rke/internal/client/state"
	"rke/internal/fleet"
	"rke/internal/observe"
)

var errOvertaken = errors.New("another run has just changed the cluster; run this one again")

// lock keeps other runs out, and then calls reread, since one may just have ended.
func (c *Cluster) lock(ctx context.Context, reread func(context.Context) error) (err error) {
	if c.fleet.Locked() {
		return nil
	}
	task := c.Progress.Begin("state", "", "Locking the cluster")
	defer func() { task.End(err) }()
	request := fleet.LockRequest{StateFile: c.Paths.State, Timeout: c.LockTimeout}
	if request.Hosts, request.Needed, err = c.world.LockHosts(); err != nil {
		return err
	}
	if err := c.fleet.Lock(ctx, request); err != nil {
		return err
	}
	return reread(ctx)
}

// reload reads the state file and the cluster again.
func (c *Cluster) reload(ctx context.Context) error {
	w := c.world
	r, content, err := state.Load(c.Paths.State)
	if err != nil {
		return err
	}
	// A run that goes by the hosts' copy has had another file, or none, all along.
	replaced := r.Exists() && r.Lineage != w.Record.Lineage || !r.Exists() && w.Record.Exists()
	if r.Serial > w.Record.Serial || replaced && !w.StateFileLags {
		w.SetRecord(r, content)
		if err := c.resolve(); err != nil {
			return err
		}
	}
	return c.read(ctx, observe.NoRetry)
}

// lockAsSeen is lock for a rescue, whose decisions stand only if no other run has saved a state meanwhile.
func (c *Cluster) lockAsSeen(ctx context.Context) error {
	before, err := c.world.HighestSerial()
	if err != nil {
		return err
	}
	return c.lock(ctx, func(ctx context.Context) error {
		c.observer.Hosts(ctx, c.world.Hosts, observe.NoRetry)
		after, err := c.world.HighestSerial()
		if err := errors.Join(err, context.Cause(ctx)); err != nil {
			return err
		}
		if after > before || !bytes.Equal(c.files.ReadState(), c.stateAsFound) {
			return errOvertaken
		}
		return nil
	})
}

// Unlock removes the lock from every host that answers. A run that still holds it stops.
func (c *Cluster) Unlock(ctx context.Context) error {
	if c.world.Record.Exists() {
		c.fleet.HostTimeout = fleet.InspectTimeout
		c.observer.Hosts(ctx, c.world.MayHoldLock(), 0)
		if _, err := c.learnRecord(); err != nil {
			return err
		}
	}
	hosts, err := c.world.HostsToUnlock()
	if err != nil {
		return err
	}
	return c.fleet.BreakLock(ctx, hosts)
}
