package services

import (
	"strconv"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// ReplayDir is where a copy of a member's data is replayed, under its data directory.
const ReplayDir = "recover.tmp"

// EtcdCopy is the one-shot container that copies a member's data to ReplayDir, which must not exist yet.
func EtcdCopy(in Input, dirs machine.EtcdDirs) machine.Container {
	const script = `mkdir -p "$1/member/wal" && chmod 700 "$1" && cp -a /data/member/snap "$1/member/" && ` +
		`cp -a /wal/*.wal "$1/member/wal/"`
	return node{Input: in}.withDefaults("etcd-copy", machine.Container{
		Image:      in.Cluster.HelperImage(),
		Entrypoint: []string{"sh", "-c", script, "copy", "/data/" + ReplayDir},
		Binds:      []string{dirs.Data + ":/data", dirs.WAL + ":/wal:ro"},
		Labels:     map[string]string{machine.HelperLabel: "recover"},
		RunOnce:    true,
	})
}

// EtcdReplay runs the copy, mounted at /data, as a cluster of one, so that it applies its log. It
// listens only on sockets inside the container, and has no keys with which to reach its old peers.
func EtcdReplay(in Input, image string, dirs machine.EtcdDirs) machine.Container {
	const clients, peers = "unix://localhost:2379", "unix://localhost:2380"
	f := flags{
		"data-dir":              "/data",
		"force-new-cluster":     "true",
		"listen-client-urls":    clients,
		"advertise-client-urls": clients,
		"listen-peer-urls":      peers,
		"quota-backend-bytes":   strconv.FormatInt(64<<30, 10),
	}
	return node{Input: in}.withDefaults("etcd-replay", machine.Container{
		Image:      image,
		Entrypoint: []string{"/usr/local/bin/etcd"},
		Args:       f.args(config.Service{}),
		Env:        []string{"ETCDCTL_ENDPOINTS=" + clients},
		Binds:      []string{dirs.Data + "/" + ReplayDir + ":/data"},
		Labels:     map[string]string{machine.HelperLabel: "recover"},
		RunOnce:    true,
	})
}
