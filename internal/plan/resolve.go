package plan

import (
	"cmp"

	"rke/internal/pure/config"
)

// Resolve fills in what cluster.yml leaves to the record, and makes that the wanted cluster.
func (w *World) Resolve(file config.Cluster) error {
	r := w.Record
	if r.Etcd.Restore != nil {
		file.KubernetesVersion = r.Pinned.KubernetesVersion
	}
	// RKE1's state may have the prefix wrong, and cluster.yml is not refused for that before the hosts are heard.
	if w.HasToLearnFromRKE1() && file.PrefixPath != "" && file.PrefixPath != "/" {
		r.Pinned.PrefixPath = ""
	}
	resolved, err := file.Resolve(r.Pinned)
	if err == nil {
		w.SetConfig(resolved)
	}
	return err
}

// ResolveAsRunning makes do with a file that Resolve refuses, for a command that changes no component.
func (w *World) ResolveAsRunning(file config.Cluster) {
	running := w.Record.Pinned
	file.KubernetesVersion = running.KubernetesVersion
	file.PrefixPath = cmp.Or(running.PrefixPath, file.PrefixPath, "/")
	file.DNS.Provider = cmp.Or(running.DNSProvider, file.DNS.Provider)
	file.Services.Kubelet.ClusterDomain = cmp.Or(running.ClusterDomain, file.Services.Kubelet.ClusterDomain)
	w.SetConfig(&file)
}

// HasToLearnFromRKE1 reports whether the record is RKE1's file, not yet completed from the hosts.
func (w *World) HasToLearnFromRKE1() bool { return w.Record.FromRKE1 && w.Record.Takeover.Kept == nil }

// VersionPath lists the versions through which --step-through takes the cluster, or none if one run will do.
func (w *World) VersionPath() ([]config.Version, error) {
	wanted := w.Config.Version()
	if running, exists := w.RunningVersion(); !exists || wanted.Minor <= running.Minor {
		return nil, nil
	}
	recorded, err := config.ParseVersion(w.Record.Pinned.KubernetesVersion)
	if err != nil {
		return nil, err
	}
	path := config.UpgradePath(recorded, wanted)
	if !w.Reached(recorded) {
		path = append([]config.Version{recorded}, path...)
	}
	return path, w.KubeletSkew()
}
