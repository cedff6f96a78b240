package services

import (
	"encoding/json"
	"slices"
	"strings"

	"rke/internal/machine"
	"rke/pki"
)

// snapshotAgent runs rke itself. The kubelet's image is already on the host, and has the public CAs that S3 needs.
func (n node) snapshotAgent() (Component, error) {
	const backupDir = "/backup"
	files, leaf := fileSet{}, etcdLeaf(n.Node)
	every, keep, _ := n.Cluster.Schedule()
	settings, err := json.MarshalIndent(machine.Schedule{
		ClusterID: n.Keys.ID(),
		Node:      n.Node.Name(),
		Every:     every,
		Keep:      keep,
		Timeout:   n.Cluster.SnapshotTimeout(),
		Endpoint:  LocalClientURL(n.Node),
		CAFile:    files.trust(n.Keys, pki.EtcdCA),
		CertFile:  mounted(leaf.CertFile()),
		KeyFile:   mounted(leaf.KeyFile()),
		StateFile: mounted(machine.StateCopyFile),
		Dir:       backupDir,
		S3:        n.Cluster.S3(),
	}, "", "  ")
	if err != nil {
		return Component{}, err
	}
	// etcd's extra_env is where people put the proxy that leads to S3.
	env := slices.DeleteFunc(slices.Clone(n.Cluster.Services.Etcd.ExtraEnv), func(entry string) bool {
		return strings.HasPrefix(entry, "ETCD")
	})
	return Component{
		Container: machine.Container{
			Image:      n.images.Kubelet,
			Entrypoint: []string{AgentPath(n.AgentVersion)},
			Args:       []string{"etcd", "snapshot-agent", "--settings", files.private(machine.ScheduleFile, string(settings)+"\n")},
			Env:        env,
			Binds:      []string{configBind(n.Prefix) + ":ro", samePath(agentDir, "ro"), machine.SnapshotDir + ":" + backupDir},
		},
		Files: files, Leaves: []pki.Leaf{leaf}, LeafOwner: etcdOwner(n.Cluster),
	}, nil
}
