package apply

import (
	"context"
	"maps"
	"slices"
	"time"

	"rke/docker"
	"rke/internal/client/cri"
	"rke/internal/fleet"
	"rke/internal/pure/machine"
	"rke/services"
	"rke/templates"
)

const pullTimeout = 30 * time.Minute

func onHost(do Work) job { return job{do: do, timeout: fleet.StepTimeout} }

func pull(c call) job {
	return job{
		metered: func(ctx context.Context, progress func(done, total int64)) error {
			return c.remote.Docker.Pull(ctx, c.Name, progress)
		},
		timeout: pullTimeout,
		done:    func() { c.host.AddImage(c.Name) },
	}
}

// prefetch has containerd pull what the host's pods will need.
func prefetch(c call) job {
	addons, err := c.addons()
	if err != nil {
		return failed(err)
	}
	images := []string{c.World.Config.Images().Pause}
	for _, addon := range addons {
		if slices.Contains(c.Addons, addon.Name) {
			images = append(images, templates.Images(addon)...)
		}
	}
	file := c.World.Config
	login := fleet.Login(file)
	return job{
		do:      func(ctx context.Context) error { return cri.Pull(ctx, c.remote.Dial, images, login) },
		timeout: pullTimeout,
	}
}

func writeFiles(c call) job {
	prefix := c.host.Prefix
	write, remove, issue := c.World.FilesToIssue(c.Step)
	j := onHost(func(ctx context.Context) error {
		if err := issue(); err != nil {
			return err
		}
		return c.remote.Docker.WriteFiles(ctx, prefix, write, remove)
	})
	j.done = func() { c.World.Wrote(c.host, write, remove) }
	j.onFailure = c.Observer.Disk(c.host, func(disk machine.Disk) { c.host.Disk.Files = disk.Files })
	return j
}

func start(c call) job {
	container, observed := c.World.Container(c.Step), c.host.Instances[c.Name].ID
	owner, arch := c.World.Config.Services.Etcd, c.host.Engine.Arch
	agentVersion := c.World.Request.AgentVersions[arch]
	return onHost(func(ctx context.Context) error {
		for _, dirs := range c.EtcdDirs {
			// Stopped first, or it could create files under its old owner, or write to a directory being cleared.
			if err := c.remote.Docker.Stop(ctx, observed); err != nil {
				return err
			}
			if err := c.remote.Docker.PrepareEtcd(ctx, dirs, owner.UID, owner.GID); err != nil {
				return err
			}
		}
		if c.Name == machine.Snapshots || c.Name == machine.VirtualIP {
			if err := placeAgent(ctx, c.remote, arch, agentVersion); err != nil {
				return err
			}
		}
		return c.remote.Docker.Replace(ctx, container, observed)
	}).thenRead(c.Observer.Container(c.host, c.Name))
}

func removeContainer(c call) job {
	instance, label := c.host.Instances[c.Name], c.host.Label()
	return onHost(func(ctx context.Context) error {
		// The container goes last, so that a killed run comes back for the rules.
		if c.ClearRules {
			if err := c.remote.Docker.Stop(ctx, instance.ID); err != nil {
				return err
			}
			if _, err := c.remote.Docker.Run(ctx, services.KubeProxyCleanup(instance.Container)); ctx.Err() != nil {
				return err
			} else if err != nil {
				c.Log.Warnf("[%s] %s may keep some of kube-proxy's rules until it reboots: %v", c.Phase, label, err)
			}
		}
		return c.remote.Docker.RemoveComponent(ctx, c.Name, instance.ID)
	}).thenRead(c.Observer.Container(c.host, c.Name))
}

func moveKubeletData(c call) job {
	kubelet := c.host.Instances[machine.Kubelet]
	return job{
		do:      func(ctx context.Context) error { return c.remote.Docker.MoveKubeletData(ctx, kubelet) },
		timeout: fleet.TransferTimeout,
	}.thenRead(c.Observer.Container(c.host, machine.Kubelet))
}

func linkLogs(c call) job {
	instances, links := slices.Collect(maps.Values(c.host.Instances)), c.host.LogLinks()
	j := onHost(func(ctx context.Context) error { return c.remote.Docker.LinkLogs(ctx, instances) })
	j.done = func() { c.host.Disk.LogLinks = links }
	return j
}

func (c call) cleanup() docker.Cleanup {
	where := docker.Cleanup{Prefix: c.host.Prefix, Etcd: c.EtcdDirs, DeleteStranded: c.Erases()}
	where.RuntimeRoot, where.KubeletRoot = c.World.PodRoots(c.host)
	return where
}

// stopPods leaves the two containers in place, since they are all that tells a rerun where the pods were.
func stopPods(c call) job {
	where, instances := c.cleanup(), c.host.Instances
	ids := []string{instances[machine.Kubelet].ID, instances[machine.Containerd].ID}
	return onHost(func(ctx context.Context) error {
		for _, id := range ids {
			if err := c.remote.Docker.Stop(ctx, id); err != nil {
				return err
			}
		}
		return c.remote.Docker.KillOrphanPods(ctx, where)
	}).thenRead(c.Observer.Container(c.host, machine.Kubelet), c.Observer.Container(c.host, machine.Containerd))
}

func killOrphans(c call) job {
	where := c.cleanup()
	return onHost(func(ctx context.Context) error { return c.remote.Docker.KillOrphanPods(ctx, where) })
}

func clean(c call) job {
	where, h := c.cleanup(), c.host
	where.AuditLog, where.Snapshots = c.EraseAuditLog, c.EraseSnapshots
	j := onHost(func(ctx context.Context) error { return c.remote.Docker.Clean(ctx, where) })
	if c.Erases() {
		return j // a removal goes by what it saw when it began
	}
	j = j.thenRead(c.Observer.Containers(h), c.Observer.Disk(h, func(disk machine.Disk) { h.Disk = disk }))
	if _, hasNode := c.World.API.Nodes[h.Name()]; hasNode && h.Departed {
		j = j.thenRead(c.Observer.Node(h.Name())) // its successor has to undo the last that it wrote
	}
	return j
}

func eraseRemains(c call) job {
	var work []Work
	if c.EraseSnapshots {
		work = append(work, c.Snapshots.PrepareHandover(c.host, c.Hosts))
	}
	for _, dirs := range c.EtcdDirs {
		work = append(work, func(ctx context.Context) error { return c.remote.Docker.EraseSetAside(ctx, dirs) })
	}
	return job{do: inOrder(work...), timeout: fleet.TransferTimeout}.thenRead(c.Observer.WAL(c.host))
}

func copySnapshots(c call) job {
	copyAll, label := c.Snapshots.PrepareCopies(c.host, c.Copies), c.host.Label()
	return job{timeout: fleet.TransferTimeout, do: func(ctx context.Context) error {
		err := copyAll(ctx)
		if err != nil && ctx.Err() == nil {
			c.Log.Warnf("[%s] %s still lacks some named snapshots: %v", c.Phase, label, err)
		}
		return err
	}}
}
