package services

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"rke/internal/pure/machine"
	"rke/pki"
)

// backupDir is where containers see machine.SnapshotDir.
const backupDir = "/backup"

// snapshotAgent runs rke itself. The kubelet's image is already on the host, and has the public CAs that S3 needs.
func (n node) snapshotAgent() (Component, error) {
	files, leaf := fileSet{}, n.memberLeaf()
	every, keep, _ := n.Cluster.Schedule()
	settings, err := json.MarshalIndent(machine.Schedule{
		Lineage:   n.Lineage,
		Node:      n.Node.Name(),
		Every:     every,
		Keep:      keep,
		Timeout:   n.Cluster.SnapshotTimeout(),
		Endpoint:  LocalClientURL(n.Node),
		CAFile:    files.trust(n.Keys, pki.EtcdCA),
		CertFile:  inContainer(leaf.CertFile()),
		KeyFile:   inContainer(leaf.KeyFile()),
		StateFile: inContainer(machine.StateCopyFile),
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
	settingsFile := files.private(machine.ScheduleFile, string(settings)+"\n")
	binds := []string{configBind(n.Prefix) + ":ro", samePath(agentDir, "ro"), machine.SnapshotDir + ":" + backupDir}
	entrypoint := []string{AgentPath(n.AgentVersion)}
	if n.System.NoExecMount != "" { // which a bind inherits, and the container's own layer does not
		const runCopy = `cp -f "$1" /rke && shift && exec /rke "$@"`
		entrypoint = shellCommand("start-agent", runCopy, entrypoint...)
	}
	return Component{
		Container: machine.Container{
			Image:      n.images.Kubelet,
			Entrypoint: entrypoint,
			Args:       []string{"etcd", "snapshot-agent", "--settings", settingsFile},
			Env:        env,
			Binds:      binds,
		},
		Files: files, Leaves: []pki.Leaf{leaf}, LeafOwner: etcdOwner(n.Cluster),
	}, nil
}

// SnapshotRoom is the one-shot container that prints the free blocks of the snapshots' disk, and a block's size.
func SnapshotRoom(in Input) machine.Container {
	return snapshotReader(in, `stat -f -c '%a %S' .`)
}

// FirstLabelled is the one-shot container that prints the first of these snapshot files to end with the label.
// It puts the name between slashes, which keep the spaces that it may begin or end with.
func FirstLabelled(in Input, label string, files []string) machine.Container {
	const script = `size=$1 label=$2; shift 2
for file; do
  if [ "$(tail -c "$size" "./$file" 2>/dev/null | tr -d '\0')" = "$label" ]; then printf '/%s/' "$file"; break; fi
done`
	return snapshotReader(in, script, append([]string{strconv.Itoa(len(label)), label}, files...)...)
}

// snapshotReader has no name, so that commands that take no lock can run it side by side.
func snapshotReader(in Input, script string, args ...string) machine.Container {
	c := node{Input: in}.withDefaults("snapshot-reader", machine.Container{
		Image:      in.Cluster.HelperImage(),
		Entrypoint: []string{"sh", "-ec", "cd " + backupDir + "; " + script, "snapshots"},
		Args:       args,
		User:       "0:0",
		Binds:      []string{machine.SnapshotDir + ":" + backupDir + ":ro"},
		Labels:     map[string]string{machine.HelperLabel: "snapshots"},
		RunOnce:    true,
	})
	c.Name = ""
	return c
}
