package observe

import (
	"context"
	"errors"
	"fmt"

	"rke/internal/client/kube"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/parallel"
	"rke/internal/tools/retry"
)

// Needs reads what the workloads rely on, and what the hosts that have yet to leave Docker can give them.
func (o *Observer) Needs() Reading {
	type source struct {
		address, label, containerd string
		stock                      machine.Stock
		err                        error
	}
	var sources []source
	var dockerRoots []string
	for _, h := range o.World.HostsToConvert() {
		sources = append(sources, source{
			address: h.Node.Address, label: h.Label(), containerd: h.Disk.System.ContainerdPath,
		})
		dockerRoots = append(dockerRoots, h.Engine.RootDir)
	}
	clients := o.Fleet.Clients()
	return func(ctx context.Context) Update {
		needs := plan.Needs{Read: true, Stock: map[string]machine.Stock{}}
		needs.Err = retry.Within(fleet.StepTimeout, func(ctx context.Context) error {
			if clients == nil {
				return errors.New("there are no keys to ask the API with")
			}
			return kube.RetryTransient(ctx, func(ctx context.Context) (err error) {
				needs.Needs, err = clients.Kube.Needs(ctx, dockerRoots...)
				return err
			})
		})(ctx)
		read := func(s source) source {
			ctx, cancel := context.WithTimeout(ctx, fleet.StepTimeout)
			defer cancel()
			engine := o.Fleet.Get(s.address).Docker
			if s.stock, s.err = engine.Stock(ctx, s.containerd); s.err == nil {
				// It only lowers an estimate. Docker before 23 measures all volumes too, and for one caller at a time.
				s.stock.ImageBytes, _ = engine.ImageBytes(ctx)
			}
			return s
		}
		for _, s := range parallel.Each(o.Fleet.Concurrency, sources, read) {
			if needs.Stock[s.address] = s.stock; s.err != nil && needs.Err == nil {
				needs.Err = fmt.Errorf("on %s: %w", s.label, s.err)
			}
		}
		return func() { o.World.Needs = needs }
	}
}
