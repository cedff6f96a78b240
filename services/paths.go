package services

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

const (
	agentDir         = "/var/lib/rke/bin"
	stockKubeletRoot = "/var/lib/kubelet"
	stockDockerRoot  = "/var/lib/docker"
	storeInDocker    = "rke-containerd"
)

// DefaultPrefix is the prefix path of a host for which cluster.yml sets none.
// It is not / on the systems whose root is read-only or not kept.
func DefaultPrefix(engine machine.Engine) string {
	system := strings.ToLower(engine.OperatingSystem)
	switch {
	case strings.Contains(system, "boot2docker"):
		return "/mnt/sda1/rke"
	case strings.Contains(system, "flatcar"), strings.Contains(system, "coreos"), strings.Contains(system, "rancheros"):
		return "/opt/rke"
	}
	return "/"
}

// PrefixOf reads the prefix path from the binds of a host's containers, rke's or RKE1's.
func PrefixOf(instances map[string]machine.Instance) (string, bool) {
	for _, name := range machine.Components() {
		for _, bind := range instances[name].Binds {
			source, target := splitBind(bind)
			if prefix, ok := strings.CutSuffix(source, machine.ConfigDir); ok && target == machine.ConfigDir {
				return cmp.Or(prefix, "/"), true
			}
		}
	}
	return "", false
}

// RuntimeRoot is where the pods' containerd keeps images and containers. Docker's root may be the big disk's mount
// point, so only a directory inside it is sure to be on that disk. inUse, if known, is the store that the host has:
// mounting a disk never moves it.
func RuntimeRoot(c *config.Cluster, engine machine.Engine, system machine.System, inUse string) string {
	switch withDocker := DockerStore(c, engine); {
	case c.Services.Containerd.Root != "":
		return path.Clean(c.Services.Containerd.Root)
	case withDocker == "":
		return path.Join(engine.RootDir, storeInDocker)
	case inUse == withDocker, inUse != machine.DefaultStore && system.StoreWithDocker:
		return withDocker
	}
	return machine.DefaultStore
}

// DockerStore is the store's other place on a host whose disks decide, and else "".
func DockerStore(c *config.Cluster, engine machine.Engine) string {
	if c.Services.Containerd.Root != "" || path.Clean(cmp.Or(engine.RootDir, stockDockerRoot)) != stockDockerRoot {
		return ""
	}
	return path.Join(stockDockerRoot, storeInDocker)
}

func (n node) runtimeRoot() string { return RuntimeRoot(n.Cluster, n.Engine, n.System, n.StoreInUse) }

// KubeletRoot is the kubelet's directory, which has the same path on the host and in its container.
func KubeletRoot(c *config.Cluster, prefix string) string {
	return path.Clean(cmp.Or(c.Services.Kubelet.Flag("root-dir"), onHost(prefix, stockKubeletRoot)))
}

// AgentPath is where a version of the rke executable lies on a host that takes scheduled snapshots.
func AgentPath(version string) string {
	return agentDir + "/rke-" + url.PathEscape(version)
}

func onHost(prefix string, elements ...string) string {
	return path.Join("/", prefix, path.Join(elements...))
}

// inContainer is the path, inside a container, of a file named as in machine.Disk.
func inContainer(file string) string { return machine.ConfigDir + "/" + file }

func configBind(prefix string) string {
	return onHost(prefix, machine.ConfigDir) + ":" + machine.ConfigDir
}

// samePath binds a host directory at its own path.
func samePath(dir string, options ...string) string {
	return strings.Join(append([]string{dir, dir}, options...), ":")
}

// splitBind reads docker run's -v form. A lone path is an anonymous volume, which has no source.
func splitBind(bind string) (source, target string) {
	parts := strings.Split(bind, ":")
	if len(parts) == 1 {
		return "", path.Clean(bind)
	}
	return path.Clean(parts[0]), path.Clean(parts[1])
}

func targetOf(bind string) string {
	_, target := splitBind(bind)
	return target
}

func hasBindOption(bind string, anyOf ...string) bool {
	parts := strings.Split(bind, ":")
	return len(parts) > 2 && slices.ContainsFunc(strings.Split(parts[2], ","), func(option string) bool {
		return slices.Contains(anyOf, option)
	})
}

func isWithin(file, dir string) bool { return strings.HasPrefix(file+"/", dir+"/") }

// mergeBinds keeps the last bind for each target, since Docker refuses two.
func mergeBinds(ours, users []string) []string {
	var merged []string
	seen := map[string]bool{}
	for _, bind := range slices.Backward(slices.Concat(ours, users)) {
		if _, target := splitBind(bind); !seen[target] {
			seen[target] = true
			merged = append(merged, bind)
		}
	}
	slices.Reverse(merged)
	return merged
}
