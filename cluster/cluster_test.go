package cluster

import (
	"io"
	"testing"

	"github.com/sirupsen/logrus"

	"rke/internal/pure/config"
)

func TestALenientCommandKnowsTheRunningDNS(t *testing.T) {
	file := config.Local(nil)
	file.Network.Plugin = config.PluginCalico
	log := logrus.New()
	log.SetOutput(io.Discard)
	s := newCluster(file, Options{Log: log})
	t.Cleanup(s.Close)
	s.world.Record.Pinned = config.Pinned{
		KubernetesVersion: config.DefaultKubernetes, NetworkPlugin: config.PluginFlannel,
		DNSProvider: config.DNSCoreDNS, ClusterDomain: "corp.test",
	}
	if s.resolve() == nil {
		t.Fatal("a change of plugin was accepted")
	}
	s.Lenient = true
	if err := s.resolve(); err != nil {
		t.Fatal(err)
	}
	if c := s.world.Config; c.Services.Kubelet.ClusterDomain != "corp.test" || c.DNS.Provider != config.DNSCoreDNS {
		t.Errorf("domain %q, provider %q", c.Services.Kubelet.ClusterDomain, c.DNS.Provider)
	}
}
