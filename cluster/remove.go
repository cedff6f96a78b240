package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/config"
)

// RemoveOptions are what `remove` is asked besides cluster.yml.
type RemoveOptions struct {
	CleanHosts   map[string]bool
	SkipSnapshot bool
	// Ask, if set, is put the question before anything is changed.
	Ask func(ctx context.Context, question string) (bool, error)
}

// Remove takes the cluster off its hosts, and reports whether the operator let it. The state file
// goes last, and only if every host is clean, so that a rerun can finish. Observe comes first.
func (s *Session) Remove(ctx context.Context, o RemoveOptions) (bool, error) {
	w := s.world
	w.Request.CleanHosts = o.CleanHosts
	if c, found := w.StateToRemoveBy(); found && !w.Record.Exists() {
		if err := s.goBy(ctx, c); err != nil {
			return false, err
		}
	}
	agreed, err := w.Removal()
	if err != nil {
		return false, err
	}
	for _, warning := range w.StrandedWarnings() {
		s.Log.Warn("[remove] " + warning + ". Removing the cluster deletes it")
	}
	if o.Ask != nil {
		if yes, err := o.Ask(ctx, s.removalQuestion(agreed)); !yes {
			return false, err
		}
	}
	if err := s.Lock(ctx, false); err != nil {
		return false, err
	}
	removal, err := w.Removal()
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(removal.Erase, func(h *plan.Host) bool { return !slices.Contains(agreed.Erase, h) }) {
		return false, errors.New("another run has just changed the cluster. Nothing was changed by this one; run it again")
	}
	return true, s.erase(ctx, removal, o)
}

func (s *Session) removalQuestion(r plan.Removal) string {
	name := s.world.Config.ClusterName
	if recorded := s.world.Record.Config; recorded != nil {
		name = recorded.ClusterName
	}
	if len(r.Erase) == 0 {
		return fmt.Sprintf("No host within reach holds cluster %q.\nAre you sure you want to remove Kubernetes cluster", name)
	}
	return fmt.Sprintf("This erases cluster %q, with its pods, keys and etcd data, from %s.\n"+
		"Are you sure you want to remove Kubernetes cluster", name, hostList(r.Erase))
}

func hostList(hosts []*plan.Host) string {
	labels := make([]string, len(hosts))
	for i, h := range hosts {
		labels[i] = h.Label()
	}
	return strings.Join(labels, ", ")
}

func (s *Session) erase(ctx context.Context, r plan.Removal, o RemoveOptions) error {
	ctx, cancel := s.whileLocked(ctx) // cleaning spares the lock's container
	defer cancel()
	if !o.SkipSnapshot {
		if err := s.saveLastSnapshot(ctx, "remove"); err != nil {
			return Problems{err.Error(), "Nothing was removed. To do without this snapshot, add --skip-snapshot"}
		}
	}
	// The hosts' copies are about to go, and a rerun needs one.
	if s.refreshed {
		if err := s.writeState(s.world.StateFile); err != nil {
			return err
		}
	}
	var problems Problems
	for _, h := range r.Forgotten {
		s.Log.Warnf("[remove] %s left the cluster earlier and still cannot be reached; its keys and data stay on it", h.Label())
	}
	for _, h := range r.Unreachable {
		problems = append(problems, fmt.Sprintf("%s was not cleaned: %s", h.Label(), h.Unreachable))
	}
	for _, err := range each(s.Concurrency, r.Erase, func(h *plan.Host) error { return s.clean(ctx, h) }) {
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	if err := s.lock.check(); err != nil {
		problems = append(problems, err.Error())
	}
	if len(problems) > 0 {
		return append(problems, "The state file is kept. Run `rke remove` again to finish")
	}
	for _, path := range []string{s.Paths.Kubeconfig, s.Paths.State} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func sameAddress(h *plan.Host) func(config.Node) bool {
	return func(n config.Node) bool { return n.Address == h.Node.Address }
}

func (s *Session) clean(ctx context.Context, h *plan.Host) error {
	task := s.Progress.Begin("remove", h.Name(), "Clean "+h.Name())
	cleanup := s.cleanup(h)
	cleanup.DeleteStranded = true
	err := within(stepTimeout, func(ctx context.Context) error {
		return s.fleet.get(h.Node.Address).Clean(ctx, cleanup)
	})(ctx)
	task.End(err)
	if err != nil {
		return fmt.Errorf("%s was not cleaned: %w", h.Label(), err)
	}
	return nil
}
