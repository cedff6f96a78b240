package plan

import (
	"cmp"
	"slices"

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
	file.Nodes = w.identify(file.Nodes)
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
	file.Nodes = w.identify(file.Nodes)
	w.SetConfig(&file)
}

// identify tells apart the nodes that share an address, in the way that the record does.
func (w *World) identify(nodes []config.Node) []config.Node {
	known := w.Record.Known()
	if len(known) == 0 && w.Config != nil {
		known = w.Config.Nodes // a restore into a new lineage has already named its seed
	}
	return config.Identify(nodes, known)
}

// gone are the nodes that the operator says will stay off.
func (w *World) gone() []config.Node {
	return w.identify(slices.Concat(w.Config.Nodes, w.Request.Gone))[len(w.Config.Nodes):]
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
