package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"rke/internal/addons"
	"rke/internal/config"
	"rke/internal/machine"
	"rke/internal/plan"
	"rke/services"
	"rke/templates"
)

const apiTimeout = time.Minute

// loadAddons renders the add-ons, reading the user's files and URLs, unless that is done.
func (s *Session) loadAddons(ctx context.Context) error {
	if s.addons != nil {
		return nil
	}
	w := s.world
	facts := addons.Facts{
		SharedNodeIdentity:  w.Record.Takeover.Converting || w.Record.Keys.CustomInUse() && w.Record.Exists() || w.Request.CustomKeys != nil,
		KubeletServingCerts: !w.Record.Exists() && w.Request.CustomKeys == nil || services.KubeletServingCerts(w.Input(&plan.Host{})),
		WorkerCores:         workerCores(w.Config, w.API.Nodes),
		Keep:                map[string]bool{},
	}
	for name, fingerprint := range w.Record.Takeover.Kept {
		facts.Keep[name] = templates.Fingerprint(w.Config, name) == fingerprint
	}
	var err error
	s.addons, err = addons.Load(ctx, w.Config, facts)
	return err
}

// workerCores counts by the Nodes, which outlast a host that is down.
func workerCores(c *config.Cluster, nodes map[string]machine.Node) (cores int) {
	for _, n := range c.Nodes {
		if n.IsWorker() {
			cores += nodes[n.Name()].Cores
		}
	}
	return cores
}

// keptAddons fingerprints the add-ons of an RKE1 cluster that go on running as they are.
func keptAddons(c *config.Cluster) map[string]string {
	kept := map[string]string{"network": templates.Fingerprint(c, "network")}
	if c.Ingress.Provider == config.IngressNginx {
		kept["ingress"] = templates.Fingerprint(c, "ingress")
	}
	if c.DNS.Provider == config.DNSKubeDNS {
		kept["dns"] = templates.Fingerprint(c, "dns")
	}
	return kept
}

func (s *Session) addon(name string) templates.Addon {
	return s.addons[slices.IndexFunc(s.addons, func(a templates.Addon) bool { return a.Name == name })]
}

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
