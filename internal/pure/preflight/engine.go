package preflight

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"rke/internal/plan"
)

var (
	oldestDocker      = version.MajorMinor(20, 10) // the first that can share the host's cgroup namespace
	unknownDocker     = version.MajorMinor(30, 0)
	oldestContainerd  = version.MajorMinor(1, 6) // the first with CRI v1
	unknownContainerd = version.MajorMinor(2, 5)
)

// containerd2From is the first Kubernetes minor for which containerd 1 is no longer recommended.
const containerd2From = 36

func (c *Checker) checkEngine(r *Report, h *plan.Host) {
	if h.Engine.Rootless || strings.HasPrefix(h.Engine.RootDir, "/var/snap/") {
		r.Add(h, c.IsNew(h), "Docker is confined",
			"a rootless Docker, or one from a snap, cannot give the kubelet the host's files and mounts",
			"install Docker from your distribution's packages or from Docker's")
	}
	if h.Disk.System.ContainerdPath == "" {
		r.Add(h, c.changing(h), "containerd is absent",
			"there is no containerd program beside dockerd or in the usual directories",
			"install the containerd package that goes with Docker")
	}
	if c.options.SkipDockerVersion || !c.changing(h) {
		return
	}
	c.checkVersion(r, h, "Docker", h.Engine.Version, oldestDocker, unknownDocker)
	c.checkVersion(r, h, "containerd", h.Engine.ContainerdVersion, oldestContainerd, unknownContainerd)
}

// adviseContainerd warns once for all hosts, since it is only advice.
func (c *Checker) adviseContainerd(r *Report) {
	old := slices.DeleteFunc(slices.Clone(c.hosts), func(h *plan.Host) bool {
		have, err := version.ParseGeneric(h.Engine.ContainerdVersion)
		return !c.changing(h) || err != nil || have.LessThan(oldestContainerd) || have.Major() >= 2
	})
	kubernetes := c.world.Config.Version()
	if len(old) == 0 || c.options.SkipDockerVersion || kubernetes.Minor < containerd2From {
		return
	}
	remedy := "upgrade it before the next Kubernetes minor"
	if len(old) > 1 {
		remedy += fmt.Sprintf(", here and on %d other host(s)", len(old)-1)
	}
	detail := fmt.Sprintf("%s can run Kubernetes %s, but containerd 2 is recommended",
		old[0].Engine.ContainerdVersion, kubernetes)
	r.Add(old[0], false, "containerd is old", detail, remedy)
}

func (c *Checker) checkVersion(r *Report, h *plan.Host, program, text string, oldest, unknown *version.Version) {
	switch have, err := version.ParseGeneric(text); {
	case err != nil || have.AtLeast(unknown):
		r.Add(h, false, program+" version is unknown", fmt.Sprintf("this rke does not know %s %q", program, text),
			"it should work; if it does not, look for a newer rke")
	case have.LessThan(oldest):
		r.Add(h, true, program+" is too old",
			fmt.Sprintf("it has %s, and Kubernetes %s needs %s or later", text, c.world.Config.Version(), oldest),
			"upgrade "+program+", or try anyway with --ignore-docker-version")
	}
}
