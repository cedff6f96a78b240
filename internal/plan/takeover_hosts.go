package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"rke/internal/pure/machine"
	"rke/services"
)

// hostObstacles say why a host's pods would not come back under containerd.
func (w *World) hostObstacles(h *Host) []string {
	lines := []string{w.unexpectedName(h), w.movedKubeletRoot(h), otherRuntime(h), w.noWayToCopy(h), w.noRoom(h)}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

// rke1NodeName is the name of the Node of RKE1's kubelet, or "" if that cannot be told. With a cloud provider the
// kubelet may have been given no name, or may have ignored it.
func (w *World) rke1NodeName(h *Host) string {
	_, exists := w.API.Nodes[h.runningName()]
	if exists && h.nodeName() != "" {
		return h.runningName()
	}
	isHosts := func(ip string) bool { return ip == h.Node.InternalAddress || h.hasAddress(ip) }
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(w.API.Nodes)), func(name string) bool {
		return !slices.ContainsFunc(w.API.Nodes[name].InternalIPs, isHosts)
	})
	switch {
	case slices.Contains(names, h.runningName()), len(names) == 0 && h.nodeName() != "":
		return h.runningName()
	case len(names) > 0:
		return names[0]
	}
	return ""
}

func (h *Host) hasAddress(ip string) bool {
	return len(h.Disk.System.Addresses) > 0 && !h.lacksAddress(ip)
}

func (w *World) unexpectedName(h *Host) string {
	if !w.API.Known {
		return ""
	}
	switch name := w.rke1NodeName(h); name {
	case h.Name():
		return ""
	case "":
		return fmt.Sprintf("the kubelet on %s chose its own name, and no Node has that host's address. "+
			"Bring the node back with RKE1, and set its hostname_override to the Node's name", h.Label())
	default:
		return fmt.Sprintf("%s is the Node %s, and a takeover renames none. "+
			"Give it `hostname_override: %[2]s`; you can rename it afterwards", h.Label(), name)
	}
}

// unknownLeavers keeps a host from being cleaned under pods that no drain would find.
func (w *World) unknownLeavers() (lines []string) {
	for _, h := range w.Hosts {
		if !h.Departed || !h.FromRKE1(machine.Kubelet) || !w.API.Known || !w.TakesOver() || !w.isLeaving(h) {
			continue
		}
		if name := w.rke1NodeName(h); name != "" && name != h.runningName() {
			lines = append(lines, fmt.Sprintf("%s left cluster.yml, but its pods are those of the Node %s. "+
				"List it with `hostname_override: %[2]s` until it is taken over", h.Label(), name))
		}
	}
	return lines
}

func (w *World) movedKubeletRoot(h *Host) string {
	from := services.KubeletRootOf(h.Instances[machine.Kubelet].Container)
	if to := services.KubeletRoot(w.Config, h.Prefix); from != "" && from != to {
		return fmt.Sprintf("on %s the pods' volumes are in %s, but cluster.yml puts them in %s. "+
			"Keep the kubelet's root-dir until the takeover is finished", h.Label(), from, to)
	}
	return ""
}

func otherRuntime(h *Host) string {
	if runtime := cmp.Or(h.Engine.DefaultRuntime, "runc"); runtime != "runc" && runtime != "io.containerd.runc.v2" {
		return fmt.Sprintf("on %s Docker runs pods with %s, and containerd would run them with runc. "+
			"Make runc Docker's default-runtime there, and see that the pods work with it", h.Label(), runtime)
	}
	return ""
}

func (w *World) noWayToCopy(h *Host) string {
	stock := w.Needs.Stock[h.Node.Address]
	images := stock.ToCopy(w.Needs.Images)
	if stock.CanCopy() || len(images) == 0 {
		return ""
	}
	var names []string
	for _, image := range images {
		names = append(names, image.Name)
	}
	return fmt.Sprintf("%s has images that came from no registry, and copying them to containerd takes the ctr and "+
		"docker programs: %s. Install both there, or push the images from there", h.Label(), someOf(names))
}

// RoomForImages is what the workloads' images will take in the host's store, which keeps each layer
// packed as well as unpacked.
func (w *World) RoomForImages(h *Host) (bytes int64) {
	stock, counted := w.Needs.Stock[h.Node.Address], map[string]bool{}
	for _, image := range stock.Named(w.Needs.Images) {
		if !counted[image.ID] {
			counted[image.ID], bytes = true, bytes+image.Bytes
		}
	}
	return 2 * min(bytes, cmp.Or(stock.ImageBytes, bytes))
}

// evictionPercent is the share of the images' disk below which a kubelet evicts pods, unless it is told otherwise.
const evictionPercent = 15

// noRoom passes a host that has containerd: what an earlier run has copied there would count twice.
func (w *World) noRoom(h *Host) string {
	disk, images, kubelet := h.Disk.System.Store, w.RoomForImages(h), w.Config.KubeletOn(h.Node)
	reserve := disk.Size / 100 * evictionPercent
	thresholds, _ := kubelet.Config[machine.EvictionHard].(map[string]any)
	if kubelet.Flag("eviction-hard") != "" || kubelet.Flag("config") != "" || thresholds["imagefs.available"] != nil {
		reserve = 0
	}
	if disk.Size == 0 || h.Has(machine.Containerd) || disk.Free >= images+reserve {
		return ""
	}
	store, _ := w.PodRoots(h)
	return fmt.Sprintf("%s has no room for the pods' images in %s: %s is free, they take %s, and the kubelet "+
		"evicts pods below %s. Free some, as with `docker image prune`, or set services.containerd.root",
		h.Label(), store, Gibibytes(disk.Free), Gibibytes(images), Gibibytes(reserve))
}

// Gibibytes spells a size.
func Gibibytes(bytes int64) string { return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30)) }
