package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"rke/internal/client/cri"
	"rke/internal/client/kube"
	"rke/internal/fleet"
	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

const pollImage = 100 * time.Millisecond

// carryImages asks anew what the workloads name: a large takeover lasts for hours.
func carryImages(c call) job {
	carrier := imageCarrier{c.remote, c.host.Node.DockerSocket, fleet.Login(c.World.Config)}
	containerd, pause := c.host.Disk.System.ContainerdPath, []string{c.World.Config.Images().Pause}
	return job{timeout: fleet.TransferTimeout, metered: func(ctx context.Context, tell func(done, total int64)) error {
		var needs machine.Needs
		var stock machine.Stock
		err := retry.Within(fleet.StepTimeout, func(ctx context.Context) (err error) {
			if stock, err = c.remote.Docker.Stock(ctx, containerd); err != nil {
				return err
			}
			return kube.RetryTransient(ctx, func(ctx context.Context) (err error) {
				needs, err = c.clients.Kube.Needs(ctx)
				return err
			})
		})(ctx)
		if err != nil {
			return err
		}
		images := stock.ToCopy(needs.Images)
		var done, total int64
		for _, image := range images {
			total += image.Bytes
		}
		// No pod starts without this one, so a registry that containerd cannot use shows before the drain.
		failures := []error{cri.Pull(ctx, c.remote.Dial, pause, carrier.login)}
		for _, image := range images {
			tell(done, total)
			if failures = append(failures, carrier.carry(ctx, stock, image)); ctx.Err() != nil {
				break
			}
			done += image.Bytes
		}
		return errors.Join(failures...)
	}}
}

type imageCarrier struct {
	remote *fleet.Remote
	socket string
	login  func(image string) (user, password string)
}

// carry passes over an image that an earlier run has copied. One that Docker cannot export may still be pulled.
func (c imageCarrier) carry(ctx context.Context, stock machine.Stock, image machine.Image) error {
	if id, err := cri.ImageID(ctx, c.remote.Dial, image.Name); err != nil || id == image.ID {
		return err
	}
	if err := c.remote.Docker.CopyImage(ctx, stock, c.socket, image.Name); err != nil {
		if image.OnlyHere || cri.Pull(ctx, c.remote.Dial, []string{image.Name}, c.login) != nil {
			return err
		}
	}
	// containerd shows an import to the kubelet a moment later.
	ctx, cancel := context.WithTimeout(ctx, fleet.InspectTimeout)
	defer cancel()
	return retry.Until(ctx, pollImage, func() error {
		id, err := cri.ImageID(ctx, c.remote.Dial, image.Name)
		if err == nil && id == "" {
			return fmt.Errorf("containerd does not list %s after its import", image.Name)
		}
		return err
	})
}

func removeDockerPods(c call) job {
	prefix, node := c.host.Prefix, c.host.Name()
	withdraw := retry.Within(fleet.APITimeout, func(ctx context.Context) error {
		return c.clients.Kube.WithdrawDockerPods(ctx, node)
	})
	return job{timeout: fleet.StepTimeout + c.Grace, do: func(ctx context.Context) error {
		if c.Grace > 0 {
			// The node has no kubelet by now, so an API that fails must not keep it that way.
			if err := withdraw(ctx); err != nil && ctx.Err() == nil {
				c.Log.Warnf("[%s] Services may send traffic to the pods of %s while they restart: %v",
					c.Phase, node, err)
			}
			if err := c.remote.Docker.StopDockerPods(ctx, c.Grace); err != nil {
				return err
			}
		}
		return c.remote.Docker.RemoveDockerPods(ctx, prefix)
	}}.thenRead(c.Observer.Container(c.host, machine.Sidekick))
}
