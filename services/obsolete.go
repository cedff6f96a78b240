package services

import (
	"net/netip"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/pki"
)

// Obsolete picks from onDisk, named as in machine.Disk, the files of rke or RKE1 that the node must no longer hold:
// those of a role that it lacks, and other nodes' keys. It keeps whatever the user's settings name, and in doubt all.
func Obsolete(in Input, onDisk []string) []string {
	components, err := Components(in)
	if err != nil {
		return nil
	}
	wanted := map[string]bool{
		machine.StateCopyFile:                in.Node.IsEtcd() || in.Node.IsControlPlane(),
		"ssl/kube-service-account-token.pem": in.Node.IsControlPlane(),
	}
	var mentions strings.Builder
	for _, component := range components {
		for name := range component.Files {
			wanted[name] = true
		}
		for _, leaf := range component.Leaves {
			wanted[leaf.CertFile()], wanted[leaf.KeyFile()] = true, true
		}
		if c := component.Container; c.Name != machine.Containerd {
			mentions.WriteString(strings.Join(slices.Concat(c.Args, c.Env, c.Binds), "\n") + "\n")
		}
	}
	var obsolete []string
	for _, name := range onDisk {
		if !wanted[name] && !strings.Contains(mentions.String(), "/"+name) && isOurs(in.Cluster, name) {
			obsolete = append(obsolete, name)
		}
	}
	slices.Sort(obsolete)
	return obsolete
}

// isOurs leaves out cloud-config, admission.yaml and audit-policy.yaml, which operators also write by hand.
func isOurs(c *config.Cluster, file string) bool {
	switch file {
	case machine.StateCopyFile, machine.ScheduleFile, EncryptionFile, webhookFile, nginxFile, loginsFile,
		kubeletConfigFile, tokenTrustFile, openHealthFile:
		return true
	}
	if strings.HasPrefix(file, registryFilePrefix) && strings.HasSuffix(file, ".toml") {
		return true
	}
	if name, ok := between(file, "ssl/kubecfg-", ".yaml"); ok {
		return isOurPair(c, name)
	}
	name, ok := between(file, "ssl/", ".pem")
	return ok && isOurPair(c, strings.TrimSuffix(name, "-key"))
}

func isOurPair(c *config.Cluster, name string) bool {
	switch name {
	case pki.KubeCAName, "kube-ca-signer", pki.EtcdCAName, pki.RequestHeaderCAName, pki.ServiceAccountName,
		pki.EtcdClientName, "kube-etcd-client-ca", pki.ProxyClientName, etcdClientLeafName,
		machine.APIServer, machine.ControllerManager, machine.Scheduler:
		return true
	}
	slug, ok := strings.CutPrefix(name, etcdLeafPrefix)
	if !ok {
		slug, ok = strings.CutPrefix(name, kubeletLeafPrefix)
	}
	if !ok {
		return false
	}
	// A name such as kube-etcd-monitoring is the user's, so the rest must be an address.
	_, err := netip.ParseAddr(strings.ReplaceAll(slug, "-", "."))
	return err == nil || slices.ContainsFunc(c.Nodes, func(n config.Node) bool { return addressSlug(n) == slug })
}

func between(text, prefix, suffix string) (string, bool) {
	text, hasPrefix := strings.CutPrefix(text, prefix)
	text, hasSuffix := strings.CutSuffix(text, suffix)
	return text, hasPrefix && hasSuffix
}
