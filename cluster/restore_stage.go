package cluster

import (
	"context"
	"errors"
	"fmt"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// pullAll fetches the components' images while the old cluster still runs.
func (s *Session) pullAll(ctx context.Context) error {
	hosts := s.world.Wanted(plan.AnyNode)
	return errors.Join(each(s.Concurrency, hosts, func(h *plan.Host) error {
		for _, name := range machine.Components() {
			image := h.Want.Components[name].Container.Image
			if !h.Usable() || !h.Wants(name) || h.HasImage(image) {
				continue
			}
			task := s.Progress.Begin(string(plan.PhaseImages), h.Name(), "Pull "+image+" on "+h.Name())
			err := within(pullTimeout, func(ctx context.Context) error { return s.fleet.get(h.Node.Address).Pull(ctx, image, task.Bytes) })(ctx)
			if task.End(err); err != nil {
				return fmt.Errorf("on %s: %w", h.Label(), err)
			}
			h.AddImage(image)
		}
		return nil
	})...)
}

// stage puts the database on the seed and restores it there once for a trial, which shows that
// etcd accepts it and that the disk has room. pending is an unfinished restore, or nil.
func (s *Session) stage(ctx context.Context, db string, pending *record.Restore) (err error) {
	e := s.world.Record.Etcd
	seed, remote := s.world.Host(e.Seed), s.fleet.get(e.Seed)
	task := s.Progress.Begin("etcd", seed.Name(), "Copy the snapshot to "+seed.Name()+" and try it out")
	defer func() { task.End(err) }()
	err = within(transferTimeout, func(ctx context.Context) error {
		if err := uploadFile(ctx, remote, db, e.Restore.HostPath, 0o600, true); err != nil {
			return err
		}
		return s.prepareRestoreTool(seed)(ctx)
	})(ctx)
	litter := []string{restoreScratch(seed)}
	if err != nil && (pending == nil || pending.HostPath != e.Restore.HostPath) {
		litter = append(litter, e.Restore.HostPath)
	}
	tidy := within(inspectTimeout, func(ctx context.Context) error { return remote.Delete(ctx, litter...) })
	if err = errors.Join(err, tidy(context.WithoutCancel(ctx))); err != nil {
		return fmt.Errorf("the trial restore on %s failed: %w", seed.Label(), err)
	}
	return nil
}
