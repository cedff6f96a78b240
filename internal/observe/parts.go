package observe

import (
	"context"
	"strings"

	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/services"
)

// unreachable is the update for a host that stopped answering.
func (o *Observer) unreachable(h *plan.Host, err error) Update {
	return func() {
		h.Unreachable, h.Lost = strings.TrimSpace(err.Error()), true
		o.World.Render(h)
	}
}

// Containers reads a host's components and their health.
func (o *Observer) Containers(h *plan.Host) Reading {
	r := o.reader(h)
	return func(ctx context.Context) Update {
		ctx, cancel := context.WithTimeout(ctx, fleet.InspectTimeout)
		defer cancel()
		instances, err := r.fleet.Get(r.node.Address).Docker.Instances(ctx)
		if err != nil {
			return o.unreachable(h, err)
		}
		plan.DropStrangers(instances)
		problems := r.probeAll(ctx, instances)
		return func() {
			h.Instances, h.Problems = instances, problems
			h.SetEtcd(h.Etcd)
		}
	}
}

// Container reads one of them.
func (o *Observer) Container(h *plan.Host, name string) Reading {
	r := o.reader(h)
	return func(ctx context.Context) Update {
		ctx, cancel := context.WithTimeout(ctx, fleet.InspectTimeout)
		defer cancel()
		instance, exists, err := r.fleet.Get(r.node.Address).Docker.Inspect(ctx, name)
		if err != nil {
			return o.unreachable(h, err)
		}
		problem := r.probe(ctx, instance)
		var pinned map[string]string
		if name == machine.Containerd {
			pinned = r.podImages(ctx, instance)
		}
		return func() {
			if !h.Seen() {
				return
			}
			if name == machine.Containerd {
				h.PodImages = pinned
			}
			if delete(h.Instances, name); exists {
				h.Instances[name] = instance
			}
			if name == machine.Etcd {
				return
			}
			if delete(h.Problems, name); problem != nil {
				h.Problems[name] = problem.Error()
			}
		}
	}
}

// Disk reads the disk again, and lets take choose the part that a step touched: another
// step may be changing the rest.
func (o *Observer) Disk(h *plan.Host, take func(disk machine.Disk)) Reading {
	r := o.reader(h)
	survey := r.layout.Survey(h)
	return func(ctx context.Context) Update {
		ctx, cancel := context.WithTimeout(ctx, fleet.StepTimeout)
		defer cancel()
		disk, err := r.fleet.Get(r.node.Address).Docker.Survey(ctx, survey)
		if err != nil {
			return o.unreachable(h, err)
		}
		return func() {
			take(disk)
			o.World.Render(h)
		}
	}
}

// WAL reads which logs of etcd a host has, and what remains in their place.
func (o *Observer) WAL(h *plan.Host) Reading {
	return o.Disk(h, func(disk machine.Disk) { h.Disk.WALs, h.Disk.Remains = disk.WALs, disk.Remains })
}

// Health returns the probe of a component, as it would be if the component ran.
func (o *Observer) Health(h *plan.Host, name string) func(context.Context) error {
	r, instance := o.reader(h), h.Instances[name]
	instance.Running = true
	return func(ctx context.Context) error { return r.probe(ctx, instance) }
}

// Address returns the probe of the API at the address that the host's agent offers.
func (o *Observer) Address(h *plan.Host) func(context.Context) error {
	r, p := o.reader(h), services.VirtualIPProbe(h.Instances[machine.VirtualIP].Container)
	return func(ctx context.Context) error { return r.ask(ctx, plan.AddressProbe, p) }
}
