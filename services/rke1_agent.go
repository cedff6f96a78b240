package services

import (
	"encoding/base64"
	"net/url"
	"path"
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/pki"
)

const rke1AgentProgram = "/opt/rke-tools/rke-etcd-backup"

// AgentVersionOn gives the version of the rke executable that a host has for its snapshots, or "". Of several,
// it is the one that the container runs.
func AgentVersionOn(disk machine.Disk, agent machine.Instance) (version string) {
	for _, name := range disk.Agents {
		found, err := url.PathUnescape(strings.TrimPrefix(name, "rke-"))
		if err != nil || path.Base(AgentPath(found)) != name {
			continue
		}
		if version = found; slices.Contains(agent.Entrypoint, AgentPath(found)) {
			break
		}
	}
	return version
}

// RKE1AgentImage gives the image of a container that runs RKE1's snapshot program, or "".
func RKE1AgentImage(agent machine.Instance) string {
	if slices.Contains(slices.Concat(agent.Entrypoint, agent.Args), rke1AgentProgram) {
		return agent.Image
	}
	return ""
}

// rke1Agent runs RKE1's snapshot program with cluster.yml's settings. Its login is etcd's own, since the node's,
// which RKE1 gave it, stops opening etcd once that has its own CA.
func (n node) rke1Agent() (Component, error) {
	files, leaf := fileSet{}, n.memberLeaf()
	every, keep, _ := n.Cluster.Schedule()
	args := []string{
		"etcd-backup", "save", "--name=" + machine.Snapshots,
		"--cacert=" + files.trust(n.Keys, pki.EtcdCA),
		"--cert=" + inContainer(leaf.CertFile()), "--key=" + inContainer(leaf.KeyFile()),
		"--endpoints=" + strings.TrimPrefix(LocalClientURL(n.Node), "https://"),
		"--creation=" + every.String(), "--retention=" + keep.String(),
	}
	env := slices.Clone(n.Cluster.Services.Etcd.ExtraEnv)
	if s3 := n.Cluster.S3(); s3 != nil {
		encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
		args = append(args, "--s3-backup=true", "--s3-endpoint="+s3.Endpoint, "--s3-bucketName="+s3.Bucket,
			"--s3-region="+s3.Region)
		if s3.Folder != "" {
			args = append(args, "--s3-folder="+s3.Folder)
		}
		if s3.CustomCA != "" {
			args = append(args, "--s3-endpoint-ca="+encode(s3.CustomCA))
		}
		if s3.AccessKey+s3.SecretKey != "" {
			env = append(env, "S3_ACCESS_KEY="+encode(s3.AccessKey), "S3_SECRET_KEY="+encode(s3.SecretKey))
		}
	}
	return Component{
		Container: machine.Container{
			Image: n.RKE1AgentImage, Entrypoint: []string{rke1AgentProgram}, Args: args, Env: env,
			Binds: []string{configBind(n.Prefix), machine.SnapshotDir + ":/backup"},
		},
		Files: files, Leaves: []pki.Leaf{leaf}, LeafOwner: etcdOwner(n.Cluster),
	}, nil
}
