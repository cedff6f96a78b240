package services

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"rke/internal/pure/machine"
)

// RuntimeRootOf is the store of a containerd container, or "" if it names none.
func RuntimeRootOf(c machine.Container) string {
	if i := slices.Index(c.Args, machine.RuntimeDir); i > 0 {
		return c.Args[i-1]
	}
	return ""
}

// KubeletRootOf is the directory of a kubelet container, or "" if it names none.
func KubeletRootOf(c machine.Container) string {
	if root, _ := Flag(c, "root-dir"); root != "" {
		return path.Clean(root)
	}
	return ""
}

// PodBoundChange finds a flag that differs between two kubelets, and whose change running pods do not outlive.
func PodBoundChange(have, want machine.Container) (flag, value string) {
	for _, f := range []struct{ name, usual string }{
		{"hostname-override", ""}, {"root-dir", stockKubeletRoot},
		{"cgroup-driver", "cgroupfs"}, {"cgroup-root", "/"}, {"cgroups-per-qos", "true"},
	} {
		from, _ := Flag(have, f.name)
		to, _ := Flag(want, f.name)
		if from, to = cmp.Or(from, f.usual), cmp.Or(to, f.usual); !strings.EqualFold(path.Clean(from), path.Clean(to)) {
			return f.name, to
		}
	}
	return "", ""
}
