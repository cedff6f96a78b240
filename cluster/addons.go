package cluster

import (
	"context"
	"slices"

	"rke/internal/client/addons"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/services"
	"rke/templates"
)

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
		facts.Keep[name] = templates.HasFingerprint(w.Config, name, fingerprint)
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
