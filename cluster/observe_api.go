package cluster

import (
	"context"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/templates"
)

const apiTimeout = time.Minute

// readAPI reads the Nodes and the add-ons. Its update is never nil.
func (s *Session) readAPI() func(context.Context) (update, error) {
	a, w := s.access, s.world
	loadErr := s.loadAddons(context.Background())
	wanted, file := s.addons, w.Config
	return func(ctx context.Context) (update, error) {
		if loadErr != nil {
			return func() {}, loadErr
		}
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		var nodes map[string]machine.Node
		var states map[string]machine.Addon
		var leftovers []string
		group, together := errgroup.WithContext(ctx)
		group.Go(func() (err error) { nodes, err = a.kube.Nodes(together); return err })
		group.Go(func() (err error) { states, err = a.addons.Observe(together, wanted); return err })
		group.Go(func() (err error) { leftovers, err = a.addons.RKE1Leftovers(together); return err })
		if err := group.Wait(); err != nil {
			return func() {}, err
		}
		// How many replicas of DNS are wanted is known only now.
		cores := workerCores(file, nodes)
		if scaled, changed := templates.ScaleDNS(wanted, file, cores); changed {
			var err error
			if states, err = a.addons.Observe(ctx, scaled); err != nil {
				return func() {}, err
			}
		}
		return func() {
			s.addons, _ = templates.ScaleDNS(s.addons, file, cores)
			w.API = plan.API{Known: true, Addons: states, Leftovers: leftovers, WasReady: w.API.WasReady}
			for n := range maps.Values(nodes) {
				w.API.SetNode(n)
			}
		}, nil
	}
}

// lookAtNode keeps the old view if the API does not answer; the step is then planned again.
func (s *Session) lookAtNode(name string) look {
	a := s.access
	return func(ctx context.Context) update {
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		n, exists, err := a.kube.Node(ctx, name)
		return func() {
			if exists {
				s.world.API.SetNode(n)
			} else if err == nil {
				delete(s.world.API.Nodes, name)
			}
		}
	}
}

func (s *Session) lookAtAddon(name string) look {
	a, addon := s.access, s.addon(name)
	return func(ctx context.Context) update {
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		states, err := a.addons.Observe(ctx, []templates.Addon{addon})
		return func() {
			if err == nil {
				s.world.API.Addons[name] = states[name]
			}
		}
	}
}
