package cluster

import (
	"context"
	"fmt"
	"time"

	"rke/docker"
	"rke/internal/client/cri"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/templates"
)

const (
	stepTimeout = 3 * time.Minute
	pullTimeout = 30 * time.Minute
)

// prepare turns a step into a job. It copies what the job needs, since the world moves on.
// It decides nothing.
func (s *Session) prepare(step plan.Step, meter func(done, total int64)) job {
	var j job
	switch step.Kind {
	case plan.AwaitComponent, plan.AwaitLearner, plan.AwaitQuorum, plan.AwaitRegistered, plan.AwaitReady, plan.AwaitAddon, plan.ReadAPI:
		j = s.prepareWait(step)
	case plan.AddLearner, plan.Promote, plan.RemoveMember, plan.MoveLeader, plan.SetAside, plan.Restore, plan.CheckV2Store, plan.Snapshot:
		j = s.prepareEtcd(step)
	case plan.SyncNode, plan.Drain, plan.Uncordon, plan.DeleteNode, plan.ApplyAddon, plan.PruneAddon, plan.RemoveLeftovers, plan.Rewrite:
		j = s.prepareKube(step)
	case plan.RestartAddons:
		j = s.prepareRestartAddons(step)
	case plan.ForgetOldCA:
		j = s.prepareForgetOldCA(step)
	default:
		j = s.prepareHost(step, meter)
	}
	// etcd's guards must see the present, after its own steps and after those that they wait for.
	// It comes before the disk, so that a member's log is never older news than its name.
	if step.Phase == plan.PhaseEtcd || step.Kind == plan.Drain || step.Kind == plan.AwaitComponent && step.Name == machine.APIServer {
		j.looks = append([]look{s.lookAtEtcd()}, j.looks...)
	}
	return j
}

func failed(err error) job { return job{do: func(context.Context) error { return err }} }

func within(timeout time.Duration, do func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it did not finish within %s: %w", timeout, context.DeadlineExceeded))
		defer cancel()
		return do(ctx)
	}
}

func (s *Session) prepareHost(step plan.Step, meter func(done, total int64)) job {
	h, remote := s.world.Host(step.Host), s.fleet.get(step.Host)
	prefix, cleanup := h.Prefix, s.cleanup(h)
	var j job
	timeout := stepTimeout
	switch step.Kind {
	case plan.Pull:
		timeout = pullTimeout
		j.do = func(ctx context.Context) error { return remote.Pull(ctx, step.Name, meter) }
		j.done = func() { h.AddImage(step.Name) }
	case plan.Prefetch:
		timeout = pullTimeout
		j = s.preparePrefetch(h)
	case plan.WriteFiles:
		write, remove, issue := s.world.FilesToIssue(step)
		j.do = func(ctx context.Context) error {
			if err := issue(); err != nil {
				return err
			}
			return remote.WriteFiles(ctx, prefix, write, remove)
		}
		j.done = func() { s.world.Wrote(h, write, remove) }
		j.onFailure = s.lookAtDisk(h, func(disk machine.Disk) { h.Disk.Files = disk.Files })
	case plan.Start:
		j = s.prepareStart(step, h)
	case plan.RemoveContainer:
		id := h.Instances[step.Name].ID
		j.do = func(ctx context.Context) error { return remote.RemoveComponent(ctx, step.Name, id) }
		j.looks = []look{s.lookAtContainer(h, step.Name)}
	case plan.MoveKubeletData:
		timeout = transferTimeout
		kubelet := h.Instances[machine.Kubelet]
		j.do = func(ctx context.Context) error { return remote.MoveKubeletData(ctx, kubelet) }
		j.looks = []look{s.lookAtContainer(h, machine.Kubelet)}
	case plan.LinkLogs:
		instances, links := instancesOf(h), h.LogLinks()
		j.do = func(ctx context.Context) error { return remote.LinkLogs(ctx, instances) }
		j.done = func() { h.Disk.LogLinks = links }
	case plan.KillOrphans:
		j.do = func(ctx context.Context) error { return remote.KillOrphanPods(ctx, cleanup) }
	case plan.RemoveDockerPods:
		j.do = func(ctx context.Context) error { return remote.RemoveDockerPods(ctx, prefix) }
		j.looks = []look{s.lookAtContainer(h, machine.Sidekick)}
	case plan.Clean:
		if s.world.Record.Etcd.Restore != nil {
			cleanup.Etcd = nil // a restore deletes no etcd data, not even on a host that leaves
		}
		j.do = func(ctx context.Context) error { return remote.Clean(ctx, cleanup) }
		j.looks = []look{s.lookAtContainers(h), s.lookAtDisk(h, func(disk machine.Disk) { h.Disk = disk })}
	default:
		return failed(fmt.Errorf("unknown step %q", step.Kind))
	}
	j.do = within(timeout, j.do)
	return j
}

func (s *Session) prepareStart(step plan.Step, h *plan.Host) job {
	remote, container, observed := s.fleet.get(step.Host), s.world.Container(step), h.Instances[step.Name].ID
	j := job{looks: []look{s.lookAtContainer(h, step.Name)}}
	before := func(context.Context) error { return nil }
	switch step.Name {
	case machine.Etcd:
		dirs, owner := h.Want.EtcdDirs, s.world.Config.Services.Etcd
		_, _, hasWAL := h.WAL()
		if !hasWAL || container.User != h.Instances[machine.Etcd].User || !h.Has(machine.Etcd) {
			before = func(ctx context.Context) error {
				// Stopped first, or it could create files under its old owner, or write to a directory being cleared.
				if err := remote.Stop(ctx, observed); err != nil {
					return err
				}
				return remote.PrepareEtcd(ctx, dirs, owner.UID, owner.GID)
			}
		}
	case machine.Snapshots:
		arch, version := h.Engine.Arch, s.world.Request.AgentVersions[h.Engine.Arch]
		before = func(ctx context.Context) error { return placeAgent(ctx, remote, arch, version) }
	}
	j.do = func(ctx context.Context) error {
		if err := before(ctx); err != nil {
			return err
		}
		return remote.Replace(ctx, container, observed)
	}
	return j
}

// preparePrefetch has containerd pull what the host's pods will need.
func (s *Session) preparePrefetch(h *plan.Host) job {
	if err := s.loadAddons(context.Background()); err != nil {
		return failed(err)
	}
	images := []string{s.world.Config.Images().Pause}
	for _, addon := range s.addons {
		if !addon.User && (addon.Name == "network" || h.Node.IsWorker()) {
			images = append(images, templates.Images(addon)...)
		}
	}
	dial, known := s.fleet.get(h.Node.Address).Dial, logins(s.file)
	return job{do: func(ctx context.Context) error {
		return cri.Pull(ctx, dial, images, func(image string) (user, password string) { return docker.LoginFor(known, image) })
	}}
}
