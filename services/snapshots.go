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
		EncryptTo: n.Cluster.EncryptTo(),
	}, "", "  ")
	if err != nil {
		return Component{}, err
	}
	// etcd's extra_env is where people put the proxy that leads to S3.
	env := slices.DeleteFunc(slices.Clone(n.Cluster.Services.Etcd.ExtraEnv), func(entry string) bool {
		return strings.HasPrefix(entry, "ETCD")
	})
	settingsFile := files.private(machine.ScheduleFile, string(settings)+"\n")
	c := n.agent("etcd", "snapshot-agent", "--settings", settingsFile)
	c.Env, c.Binds = env, append(c.Binds, machine.SnapshotDir+":"+backupDir)
	return Component{Container: c, Files: files, Leaves: []pki.Leaf{leaf}, LeafOwner: etcdOwner(n.Cluster)}, nil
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
