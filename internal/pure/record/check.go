package record

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"rke/internal/pure/config"
	"rke/pki"
)

// check refuses a record that no rke can have written. The planner relies on all of this.
// A new stage, role or provider needs a new Format, so that an older rke does not take it for damage.
func (r Record) check() error {
	return cmp.Or(r.Etcd.check(), r.checkKeys(), r.checkVersions(), r.checkProviders(), r.checkNodes())
}

func oneOf[T ~string](member string, value T, known ...T) error {
	if slices.Contains(known, value) {
		return nil
	}
	return fmt.Errorf("%s is %.40q, and not one of %q", member, value, known)
}

func (e Etcd) check() error {
	unformed := e.Stage == None || e.Stage == Founding
	switch {
	case e.Stage == Restoring && e.Restore == nil:
		return errors.New("record.etcd.stage is restoring, and there is no record.etcd.restore")
	case unformed && (e.Restore != nil || e.ClusterID != 0):
		return fmt.Errorf("record.etcd has a restore or a clusterId, which stage %q cannot have", e.Stage)
	case (e.Stage == Founding || e.Stage == Restoring) && (e.Seed == "" || e.Token == ""):
		return fmt.Errorf("record.etcd.stage is %s, and the seed or the token is missing", e.Stage)
	case e.Restore != nil && (e.Restore.HostPath == "" || e.Restore.Bump < 0):
		return errors.New("record.etcd.restore needs a hostPath, and a bump that is not negative")
	}
	return oneOf("record.etcd.stage", e.Stage, None, Founding, Formed, Restoring)
}

func (r Record) checkKeys() error {
	if r.ID() == "" || r.Keys.Kube.Signer.Cert == "" {
		return errors.New("record.keys lacks the cluster's CA or a readable service-account key")
	}
	for _, ca := range []pki.CA{pki.KubeCA, pki.EtcdCA, pki.RequestHeaderCA} {
		a := r.Keys.Authority(ca)
		member := "the stage of " + ca.String() + " in record.keys"
		if err := oneOf(member, a.Stage, pki.Stable, pki.Trusting, pki.Overlap); err != nil {
			return err
		}
		switch stage := r.Keys.Stage(); {
		case a.Stage != stage && ca != pki.EtcdCA:
			return fmt.Errorf("record.keys has %s at stage %.40q, and %s at %q", ca, a.Stage, pki.KubeCA, stage)
		case (a.Stage == pki.Trusting) != (a.Next.Cert != ""):
			return fmt.Errorf("record.keys must have a next %s at stage trusting, and at no other", ca)
		}
	}
	return nil
}

func (r Record) checkVersions() error {
	if _, err := config.ParseVersion(r.Pinned.KubernetesVersion); err != nil {
		return fmt.Errorf("record.pinned.kubernetesVersion: %w", err)
	}
	if _, err := config.ParseVersion(r.EtcdVersion); err != nil && r.EtcdVersion != "" {
		return fmt.Errorf("record.etcdVersion: %w", err)
	}
	return nil
}

// checkProviders leaves out monitoring, for which RKE1 took any word.
func (r Record) checkProviders() error {
	p, none := r.Pinned, config.ProviderNone
	if p.NetworkPlugin == "" || config.PluginNamed(p.NetworkPlugin).Name != p.NetworkPlugin {
		return fmt.Errorf("record.pinned.networkPlugin is %.40q, which is no network plugin", p.NetworkPlugin)
	}
	return cmp.Or(
		oneOf("record.pinned.dnsProvider", p.DNSProvider, config.DNSCoreDNS, config.DNSKubeDNS, none),
		oneOf("record.pinned.ingressProvider", p.IngressProvider, config.IngressTraefik, config.IngressNginx, none),
	)
}

func (r Record) checkNodes() error {
	if len(r.Nodes()) == 0 {
		return errors.New("currentState.rkeConfig lists no node")
	}
	for _, n := range r.Known() {
		if n.Address == "" || len(n.Role) == 0 {
			return errors.New("one of its nodes has no address or no role")
		}
		for _, role := range n.Role {
			err := oneOf("a role of "+n.Address, role, config.RoleControlPlane, config.RoleEtcd, config.RoleWorker)
			if err != nil {
				return err
			}
		}
	}
	return nil
}
