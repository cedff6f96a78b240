package apply

import (
	"context"

	"rke/internal/client/vip"
	"rke/internal/fleet"
	"rke/internal/observe"
	"rke/internal/plan"
	"rke/internal/pure/machine"
)

func moveAddress(c call) job {
	agent := c.host.Instances[machine.VirtualIP].ID
	return job{timeout: fleet.InspectTimeout, do: func(ctx context.Context) error {
		// After a signal through its API, Docker would no longer restart the container.
		_, err := c.remote.Docker.Exec(ctx, agent, "/bin/sh", "-c", `kill -s "$0" 1`, vip.YieldSignal)
		return err
	}}
}

func awaitAddress(c call) job {
	wait := c.until(c.deadline(graceTimeout), pollAPI, c.Observer.Address(c.host))
	return job{
		do:   func(ctx context.Context) error { return observe.WithLog(ctx, c.remote, machine.VirtualIP, wait(ctx)) },
		done: func() { delete(c.host.Problems, plan.AddressProbe) },
	}.thenRead(c.Observer.Container(c.host, machine.VirtualIP))
}
