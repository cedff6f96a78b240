package preflight

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"rke/internal/plan"
)

// release is a major and a minor version in one number.
type release int

const (
	oldestDocker     release = 20_010 // the first that can share the host's cgroup namespace
	newestDocker     release = 29_999
	oldestContainerd release = 1_006 // the first with CRI v1
	containerd2      release = 2_000
	newestContainerd release = 2_004
	// containerd2From is the first Kubernetes minor for which containerd 1 is no longer recommended.
	containerd2From = 36
)

var releaseForm = regexp.MustCompile(`^v?(\d{1,4})\.(\d{1,3})`)

func parseRelease(text string) (release, bool) {
	m := releaseForm.FindStringSubmatch(text)
	if m == nil {
		return 0, false
	}
	major, _ := strconv.Atoi(m[1]) // digits only
	minor, _ := strconv.Atoi(m[2])
	return release(major*1000 + minor), true
}

func (r release) String() string { return fmt.Sprintf("%d.%d", r/1000, r%1000) }

func (c *Checker) checkEngine(r *Report, h *plan.Host) {
	if h.Disk.System.ContainerdPath == "" {
		r.Add(h, c.changing(h), "containerd is absent", "there is no containerd program beside dockerd or in the usual directories",
			"install the containerd package that goes with Docker")
	}
	if c.options.SkipDockerVersion || !c.changing(h) {
		return
	}
	c.checkRelease(r, h, "Docker", h.Engine.Version, oldestDocker, newestDocker)
	c.checkRelease(r, h, "containerd", h.Engine.ContainerdVersion, oldestContainerd, newestContainerd)
}

// adviseContainerd speaks once for all hosts, since it is only advice.
func (c *Checker) adviseContainerd(r *Report) {
	old := slices.DeleteFunc(slices.Clone(c.hosts), func(h *plan.Host) bool {
		have, _ := parseRelease(h.Engine.ContainerdVersion)
		return !c.changing(h) || have < oldestContainerd || have >= containerd2
	})
	kubernetes := c.world.Config.Version()
	if len(old) == 0 || c.options.SkipDockerVersion || kubernetes.Minor < containerd2From {
		return
	}
	remedy := "upgrade it before the next Kubernetes minor"
	if len(old) > 1 {
		remedy += fmt.Sprintf(", here and on %d other host(s)", len(old)-1)
	}
	r.Add(old[0], false, "containerd is old",
		fmt.Sprintf("%s can run Kubernetes %s, but containerd 2 is recommended", old[0].Engine.ContainerdVersion, kubernetes), remedy)
}

func (c *Checker) checkRelease(r *Report, h *plan.Host, program, version string, oldest, newest release) {
	switch have, ok := parseRelease(version); {
	case !ok || have > newest:
		r.Add(h, false, program+" version is unknown", fmt.Sprintf("this rke does not know %s %q", program, version),
			"it should work; if it does not, look for a newer rke")
	case have < oldest:
		r.Add(h, true, program+" is too old",
			fmt.Sprintf("it has %s, and Kubernetes %s needs %s or later", version, c.world.Config.Version(), oldest),
			"upgrade "+program+", or try anyway with --ignore-docker-version")
	}
}
