package cluster

import (
	"context"
	"fmt"
	"path"
	"time"

	"rke/internal/client/etcd"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/services"
)

const memberTimeout = time.Minute

func (s *Session) prepareEtcd(step plan.Step) job {
	w := s.world
	h, view := w.Host(step.Host), w.Etcd()
	switch step.Kind {
	case plan.AddLearner:
		url := services.PeerURL(h.Node)
		return s.memberCall(view.Via(0), memberTimeout, func(ctx context.Context, c *etcd.Client) error { return c.AddLearner(ctx, url) })
	case plan.Promote:
		// A learner first has to copy the whole database.
		return s.memberCall(view.Via(0), s.deadline(10*time.Minute), func(ctx context.Context, c *etcd.Client) error { return c.Promote(ctx, step.Member) })
	case plan.RemoveMember:
		return s.memberCall(view.Via(step.Member), memberTimeout, func(ctx context.Context, c *etcd.Client) error { return c.Remove(ctx, step.Member) })
	case plan.MoveLeader:
		return s.memberCall(view.Leader(), memberTimeout, func(ctx context.Context, c *etcd.Client) error { return c.MoveLeader(ctx, step.Member) })
	case plan.SetAside:
		return s.prepareSetAside(h)
	case plan.Restore:
		return s.prepareRestore(h)
	case plan.CheckV2Store:
		return s.prepareV2Check(h)
	default:
		return job{do: s.prepareSafetySnapshot()}
	}
}

func (s *Session) memberCall(via *plan.Host, timeout time.Duration, call func(context.Context, *etcd.Client) error) job {
	client, err := s.etcdOn(via)
	if err != nil {
		return failed(err)
	}
	return job{do: within(timeout, func(ctx context.Context) error { return call(ctx, client) })}
}

func (s *Session) prepareSetAside(h *plan.Host) job {
	remote, observed := s.fleet.get(h.Node.Address), h.Instances[machine.Etcd].ID
	var withData []machine.EtcdDirs
	for _, dirs := range s.reader(h).etcdDirs(h.Prefix, h.Instances) {
		if _, ok := h.Disk.WALs[dirs.WAL]; ok {
			withData = append(withData, dirs)
		}
	}
	return job{
		do: within(stepTimeout, func(ctx context.Context) error {
			// The container goes last: its binds may be all that says where the data is.
			err := remote.Stop(ctx, observed)
			for _, dirs := range withData {
				if err == nil {
					err = remote.SetAsideEtcd(ctx, dirs)
				}
			}
			if err != nil {
				return err
			}
			return remote.Remove(ctx, observed)
		}),
		looks: []look{s.lookAtContainer(h, machine.Etcd), s.lookAtWAL(h)},
	}
}

func (s *Session) prepareRestore(h *plan.Host) job {
	remote, dirs, owner := s.fleet.get(h.Node.Address), h.Want.EtcdDirs, s.world.Config.Services.Etcd
	unpack := s.prepareRestoreTool(h)
	return job{
		do: within(transferTimeout, func(ctx context.Context) error {
			if err := unpack(ctx); err != nil {
				return err
			}
			if err := remote.AdoptRestored(ctx, dirs, owner.UID, owner.GID); err != nil {
				return err
			}
			return remote.Delete(ctx, machine.RestoreDir)
		}),
		looks: []look{s.lookAtWAL(h)},
	}
}

// prepareRestoreTool returns work that makes a member's data of the staged snapshot, beside any in use.
func (s *Session) prepareRestoreTool(h *plan.Host) func(context.Context) error {
	e, remote, scratch := s.world.Record.Etcd, s.fleet.get(h.Node.Address), restoreScratch(h)
	tool := services.EtcdRestore(s.world.Input(h), e.Restore.HostPath, e.Token, e.Restore.Bump, e.Restore.SkipHash)
	return func(ctx context.Context) error {
		// A killed run's tool may still be writing.
		if err := remote.Remove(ctx, tool.Name); err != nil {
			return err
		}
		if err := remote.Delete(ctx, scratch); err != nil {
			return err
		}
		_, err := remote.Run(ctx, tool)
		return err
	}
}

func restoreScratch(h *plan.Host) string { return path.Join(h.Want.EtcdDirs.Data, "restore.tmp") }

func v2CheckCommand(member machine.Container) []string {
	command := []string{"/usr/local/bin/etcdutl", "check", "v2store", "--data-dir=" + services.EtcdSettingOf(member, "data-dir")}
	if wal := services.EtcdSettingOf(member, "wal-dir"); wal != "" {
		command = append(command, "--wal-dir="+wal)
	}
	return command
}

func (s *Session) prepareV2Check(h *plan.Host) job {
	remote, command := s.fleet.get(h.Node.Address), v2CheckCommand(h.Instances[machine.Etcd].Container)
	return job{do: within(stepTimeout, func(ctx context.Context) error {
		if _, err := remote.Exec(ctx, machine.Etcd, command...); err != nil {
			return fmt.Errorf("%w. etcd stays on 3.5; delete what was stored through its v2 API, then run `rke up` again", err)
		}
		return nil
	})}
}
