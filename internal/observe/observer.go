// Package observe reads the hosts, etcd and the API into a plan.World. It decides nothing.
package observe

import (
	"context"
	"sync"
	"time"

	"rke/internal/client/charts"
	"rke/internal/client/etcd"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/parallel"
	"rke/templates"
)

type (
	// A Reading asks for something, on any goroutine.
	Reading func(context.Context) Update
	// An Update puts the answer into the world, on the goroutine that owns it.
	Update func()
)

// Observer keeps a world up to date. Only the goroutine that owns the world may call it.
type Observer struct {
	World *plan.World
	Fleet *fleet.Fleet

	comparesAddons bool
	addons         []templates.Addon
	charts         []*charts.Chart
	etcdSeen       time.Time
	failures       map[string]error
}

func (o *Observer) readAll(ctx context.Context, readings []Reading) {
	for _, update := range parallel.Each(o.Fleet.Concurrency, readings, func(r Reading) Update { return r(ctx) }) {
		update()
	}
	o.Fleet.Route(o.World)
}

// Hosts reads these hosts whole, and waits up to sshWait for those that may be booting.
func (o *Observer) Hosts(ctx context.Context, hosts []*plan.Host, sshWait time.Duration) {
	// All hosts share one wait, however many there are.
	round := &round{slots: make(chan struct{}, o.Fleet.Concurrency), sshWait: sshWait, began: time.Now()}
	var readings []Reading
	for _, h := range hosts {
		if !h.Skipped {
			readings = append(readings, o.host(h, round))
		}
	}
	updates := make([]Update, len(readings))
	var reading sync.WaitGroup
	for i, read := range readings {
		round.slots <- struct{}{} // which the reading gives back
		reading.Go(func() { updates[i] = read(ctx) })
	}
	reading.Wait()
	for _, update := range updates {
		update()
	}
	w := o.World
	w.HostKeys = o.Fleet.HostKeys()
	w.SetRecord(w.Record, w.StateFile)
	o.Fleet.Route(w)
}

// FollowClock reads the hosts again if their clock is far from this machine's, since no probe could then pass TLS.
func (o *Observer) FollowClock(ctx context.Context) error {
	skew := o.World.ClockSkew()
	changed, err := o.Fleet.UseClock(skew, o.World.Record)
	if changed && err == nil {
		o.Fleet.Log.Warnf("[dialer] The hosts' clock is %s from this machine's; going by theirs. Set both by NTP",
			skew.Abs().Round(time.Minute))
		o.Hosts(ctx, o.World.Hosts, NoRetry)
	}
	return err
}

// Services reads the API, and etcd too if what came with the hosts is not enough.
func (o *Observer) Services(ctx context.Context, withEtcd bool) {
	var readings []Reading
	if withEtcd {
		readings = append(readings, o.Etcd())
	}
	if o.World.API.Known = false; len(o.World.APIHosts()) > 0 {
		// If this fails, a ReadAPI step tries again and reports it.
		read := o.API(ctx)
		readings = append(readings, func(ctx context.Context) Update {
			update, _ := read(ctx)
			return update
		})
	}
	o.readAll(ctx, readings)
	o.Occupancy()(ctx)()
}

// Recheck reads the health of everything again. Disks change only by our own steps.
func (o *Observer) Recheck(ctx context.Context) {
	readings := []Reading{o.Etcd()}
	for _, h := range o.World.Hosts {
		if h.Seen() {
			readings = append(readings, o.Containers(h))
		}
	}
	o.readAll(ctx, readings)
	o.Services(ctx, false)
}

// Etcd asks every member. Readings can overtake each other, so the one begun last wins.
func (o *Observer) Etcd() Reading {
	type member struct {
		host   *plan.Host
		client *etcd.Client
		err    error
	}
	var members []member
	if o.Fleet.Clients() != nil {
		for _, h := range o.World.EtcdHosts() {
			client, err := o.Fleet.EtcdOn(o.World, h)
			members = append(members, member{h, client, err})
		}
	}
	return func(ctx context.Context) Update {
		began := time.Now()
		statuses := parallel.All(members, func(m member) machine.EtcdStatus {
			if m.err != nil {
				return machine.EtcdStatus{Problem: m.err.Error()}
			}
			return m.client.Status(ctx)
		})
		return func() {
			if began.Before(o.etcdSeen) {
				return
			}
			o.etcdSeen = began
			for i, m := range members {
				m.host.SetEtcd(statuses[i])
			}
		}
	}
}
