package apply

import (
	"context"

	"rke/internal/client/cri"
	"rke/internal/fleet"
	"rke/internal/pure/machine"
)

func sendImages(c call) job {
	var images []cri.Image
	var total int64
	for _, name := range c.Images {
		image, _ := c.Fleet.Archive.ForContainerd(name, c.host.Engine.Arch) // the planner found it there
		images = append(images, image)
		total += image.Size()
	}
	return job{timeout: fleet.TransferTimeout, metered: func(ctx context.Context, tell func(done, total int64)) error {
		var done int64
		for _, image := range images {
			if err := cri.Import(ctx, c.remote.Dial, image,
				func(n int64) { done += n; tell(done, total) }); err != nil {
				return err
			}
		}
		for _, name := range c.Unpin {
			if err := cri.Unpin(ctx, c.remote.Dial, name); err != nil {
				return err
			}
		}
		return nil
	}}.thenRead(c.Observer.Container(c.host, machine.Containerd))
}
