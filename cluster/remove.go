package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"rke/internal/config"
	"rke/internal/plan"
)

// Remove takes the cluster off its hosts. The state file goes last, and only if every host is
// clean, so that a rerun can finish. Observe comes first.
func (s *Session) Remove(ctx context.Context) error {
	w := s.world
	if err := s.wrongStateToRemove(); err != nil {
		return err
	}
	w.Request.CleanHosts = map[string]bool{}
	for _, h := range w.Hosts {
		w.Request.CleanHosts[h.Node.Address] = s.mayRemove(h)
	}
	if err := s.Lock(ctx, false); err != nil {
		return err
	}
	ctx, cancel := s.whileLocked(ctx) // cleaning spares the lock's container
	defer cancel()
	var problems Problems
	var hosts []*plan.Host
	for _, h := range w.Hosts {
		switch {
		case h.Departed && !h.Seen() && !slices.ContainsFunc(w.Record.Nodes(), sameAddress(h)):
			s.Log.Warnf("[remove] %s left the cluster earlier and still cannot be reached; its keys and data stay on it", h.Label())
		case !h.Seen():
			problems = append(problems, fmt.Sprintf("%s was not cleaned: %s", h.Label(), h.Unreachable))
		case !s.mayRemove(h):
			s.Log.Warnf("[remove] %s holds %s and was left alone", h.Label(), h.Foreign)
		case !slices.ContainsFunc(hosts, func(other *plan.Host) bool { return plan.Keeper(h.Node) && plan.SameMachine(h, other) }):
			hosts = append(hosts, h)
		}
	}
	for _, err := range each(s.Concurrency, hosts, func(h *plan.Host) error { return s.clean(ctx, h) }) {
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	if err := context.Cause(s.lock.held); err != nil {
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

// mayRemove goes by cluster.yml and the operator's yes if there is no state file, as RKE1 does.
func (s *Session) mayRemove(h *plan.Host) bool {
	return h.Seen() && (h.Foreign == "" || !s.world.Record.Exists())
}

// wrongStateToRemove refuses a state file that is not about the hosts of cluster.yml. Another
// cluster's state lists that cluster's hosts, which would all pass for departed ones.
func (s *Session) wrongStateToRemove() error {
	w := s.world
	listed := w.Wanted(plan.AnyNode)
	holdsOurs := func(h *plan.Host) bool { return s.mayRemove(h) && !h.Blank() }
	holdsAnother := func(h *plan.Host) bool { return h.Seen() && !s.mayRemove(h) }
	// An earlier run may have cleaned these.
	wasOurs := func(h *plan.Host) bool {
		return !holdsAnother(h) && slices.ContainsFunc(w.Record.Nodes(), sameAddress(h))
	}
	inUse := slices.IndexFunc(w.Hosts, holdsOurs)
	switch {
	case slices.ContainsFunc(listed, holdsOurs), inUse >= 0 && slices.ContainsFunc(listed, wasOurs):
		return nil
	case slices.ContainsFunc(listed, holdsAnother):
		return fmt.Errorf("the hosts hold another cluster than %s describes, so nothing was removed. "+
			"To remove that cluster, get its state with `rke util get-state-file` first", s.Paths.State)
	case inUse >= 0:
		return fmt.Errorf("%s describes a cluster on %s, and %s lists none of its hosts, so nothing was removed. "+
			"To remove that cluster, list its hosts", s.Paths.State, w.Hosts[inUse].Label(), s.Paths.Config)
	}
	return nil
}

func sameAddress(h *plan.Host) func(config.Node) bool {
	return func(n config.Node) bool { return n.Address == h.Node.Address }
}

func (s *Session) clean(ctx context.Context, h *plan.Host) error {
	task := s.Progress.Begin("remove", h.Name(), "Clean "+h.Name())
	err := within(stepTimeout, func(ctx context.Context) error {
		return s.fleet.get(h.Node.Address).Clean(ctx, s.cleanup(h))
	})(ctx)
	task.End(err)
	if err != nil {
		return fmt.Errorf("%s was not cleaned: %w", h.Label(), err)
	}
	return nil
}
