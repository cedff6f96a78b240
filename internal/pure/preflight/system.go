package preflight

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/config"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30

	// The kernel keeps some of what a machine is sold with, so these lie below round numbers.
	minControlPlaneMemory     = 850 * mebibyte
	advisedControlPlaneMemory = 1700 * mebibyte
	minDisk                   = 1 * gibibyte
	advisedDisk               = 5 * gibibyte

	// noticeableSkew is far more than a slow answer from Docker can cause.
	noticeableSkew = 20 * time.Second
	// certificateBackdate is how far back certificates are dated.
	certificateBackdate = 24 * time.Hour
)

func size(bytes int64) string {
	if bytes < gibibyte {
		return fmt.Sprintf("%d MiB", bytes/mebibyte)
	}
	return plan.Gibibytes(bytes)
}

// newRuntime reports whether the host is about to get our containerd and kubelet for the first time.
func (c *Checker) newRuntime(h *plan.Host) bool { return c.IsNew(h) || c.world.Record.FromRKE1 }

func (c *Checker) checkKernel(r *Report, h *plan.Host) {
	system := h.Disk.System
	unneeded := func(name string) bool { return !needsModule(c.world.Config, name) }
	modules := slices.DeleteFunc(slices.Clone(system.MissingModules), unneeded)
	if len(modules) > 0 {
		r.Add(h, c.newRuntime(h), "kernel module missing",
			fmt.Sprintf("kernel %s has no %s", h.Engine.Kernel, strings.Join(modules, ", ")),
			"install the kernel's extra modules, or reboot if the kernel was upgraded")
	}
	if missing := system.MissingControllers; len(missing) > 0 {
		r.Add(h, c.newRuntime(h), "cgroup controller missing", "the kubelet needs "+strings.Join(missing, ", "),
			"turn it on in the kernel's command line (cgroup_enable="+missing[0]+") and reboot")
	}
}

func needsModule(c *config.Cluster, name string) bool {
	switch name {
	case "vxlan":
		return c.Network.Port().UDP
	case "br_netfilter":
		return config.PluginNamed(c.Network.Plugin).NeedsBrNetfilter
	}
	return true
}

func (c *Checker) checkMemory(r *Report, h *plan.Host) {
	minimum, advised := int64(minControlPlaneMemory), int64(advisedControlPlaneMemory)
	what, remedy := "etcd or a control plane", "give it 2 GiB or more"
	if !plan.EtcdOrControlPlane(h.Node) {
		minimum, advised, what, remedy = minimum/2, advised/2, "a worker", "give it 1 GiB or more"
	}
	if have := h.Engine.MemoryBytes; have > 0 && have < advised {
		r.Add(h, have < minimum && c.gainsRole(h), "too little memory", "it has "+size(have)+" for "+what, remedy)
	}
}

func (c *Checker) checkDisk(r *Report, h *plan.Host) {
	free, dir := h.Disk.System.FreeBytes, h.Engine.RootDir
	if store := h.Disk.System.Store; store.Size > 0 && store.Free < min(free, advisedDisk) {
		free = max(store.Free, 1)
		dir, _ = c.world.PodRoots(h)
	}
	if free < advisedDisk {
		// Zero is also what a root that could not be measured gives.
		r.Add(h, free > 0 && free < minDisk && c.changing(h), "too little disk",
			size(free)+" is free in "+dir,
			"make "+size(advisedDisk)+" or more free for images")
	}
}

func (c *Checker) checkClock(r *Report, h *plan.Host) {
	offset, direction := h.Engine.ClockOffset, "ahead of"
	if offset < 0 {
		direction = "behind"
	}
	if offset.Abs() >= noticeableSkew {
		r.Add(h, offset <= -certificateBackdate && c.gainsRole(h), "clock skew",
			fmt.Sprintf("its clock is %s %s this machine's, and certificates and tokens go by the clock",
				offset.Abs().Round(time.Second), direction),
			"set both by NTP")
	}
}

// checkIdentities compares with every wanted host, also those that the run leaves alone.
func (c *Checker) checkIdentities(r *Report) {
	byID := map[[2]string][]*plan.Host{}
	for _, h := range c.world.Wanted(plan.AnyNode) {
		if !h.Seen() {
			continue
		}
		id := [2]string{h.Disk.System.MachineID}
		if id[0] == "" {
			id[1] = h.Engine.ID
		}
		earlier := byID[id]
		byID[id] = append(earlier, h)
		if i := slices.IndexFunc(earlier, func(other *plan.Host) bool { return plan.SameMachine(h, other) }); i >= 0 {
			r.Add(h, c.IsNew(h) || c.IsNew(earlier[i]), "one machine listed twice",
				"it is the same machine as "+earlier[i].Label(), "keep one entry in cluster.yml, with all of its roles")
		} else if len(earlier) > 0 && id[0] != "" && (c.IsNew(h) || slices.ContainsFunc(earlier, c.IsNew)) {
			r.Add(h, false, "cloned machine ID", "its /etc/machine-id is also that of "+earlier[0].Label()+
				", so their overlay interfaces can get one MAC address",
				"delete the file, run systemd-machine-id-setup and reboot")
		}
	}
}
