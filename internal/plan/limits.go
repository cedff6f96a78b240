package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/services"
)

// Limits says how a host's kubelet stands to the eviction thresholds and reserves that it should have.
type Limits struct {
	// Tighten is set if some would leave pods less room than they have.
	Tighten bool
	Held    []HeldLimit
}

// HeldLimit is a threshold or a reserve that is not applied, because it would cost pods.
type HeldLimit struct {
	machine.Limit
	Wanted, InForce, Why string
	// Asked is set if cluster.yml names it.
	Asked bool
}

func (l Limits) inForce() (held machine.Limits) {
	for _, limit := range l.Held {
		if held == nil {
			held = machine.Limits{}
		}
		held[limit.Limit] = limit.InForce
	}
	return held
}

// weighLimits lets each limit tighten only if the node is clear of it and its pods still fit. One that is in force
// stays, however full the node gets: evicting is then its job.
func (w *World) weighLimits(h *Host) (l Limits) {
	wanted, asked, forced := services.KubeletLimits(services.Input{Cluster: w.Config, Node: h.Node, Engine: h.Engine})
	have := services.LimitsInForce(h.Instances[machine.Kubelet].Container, h.Disk.Files)
	applied := maps.Clone(wanted)
	var tighter []machine.Limit
	for limit, value := range wanted {
		if value != have[limit] && forced[limit] == "" && h.tightens(limit, have[limit], value) {
			tighter, applied[limit] = append(tighter, limit), have[limit]
		}
	}
	// By name, thresholds come before reserves. They are also what matters more.
	slices.SortFunc(tighter, func(a, b machine.Limit) int { return cmp.Compare(a.String(), b.String()) })
	for _, limit := range tighter {
		applied[limit] = wanted[limit]
		if why := cmp.Or(h.tooCloseTo(limit, wanted[limit]), w.podsDoNotFit(h, limit, applied)); why != "" {
			applied[limit] = have[limit]
			l.Held = append(l.Held, HeldLimit{limit, wanted[limit], have[limit], why, asked[limit] != ""})
		}
	}
	l.Tighten = len(tighter) > 0
	return l
}

// tightens reports whether going from one value to the other leaves pods less room. A size that is not known
// still lets percentages be compared.
func (h *Host) tightens(limit machine.Limit, from, to string) bool {
	room, _ := h.room(limit.Name)
	size := float64(max(room.Size, 1))
	return limit.Takes(to, size) > limit.Takes(from, size)
}

// room is what was measured of an eviction signal or a resource, and whether rke measures it.
func (h *Host) room(name string) (machine.Space, bool) {
	usage := h.Disk.Usage
	switch name {
	case "cpu":
		return machine.Space{Size: int64(h.Engine.Cores)}, true
	case "memory", "memory.available":
		return usage.Memory, true
	case "ephemeral-storage", "nodefs.available":
		return usage.KubeletDisk, true
	case "imagefs.available", "containerfs.available":
		return h.Disk.System.Store, true
	// A file system such as Btrfs has no count of inodes, and the kubelet then has no such threshold.
	case "nodefs.inodesFree":
		return usage.KubeletInodes, usage.KubeletInodes.Size > 0
	case "imagefs.inodesFree", "containerfs.inodesFree":
		return usage.StoreInodes, usage.StoreInodes.Size > 0
	}
	return machine.Space{}, false
}

// headroom keeps a node that is just above a threshold from crossing it at once.
func headroom(amount, size float64) float64 { return min(amount, size/50) }

func (h *Host) tooCloseTo(limit machine.Limit, value string) string {
	room, measured := h.room(limit.Name)
	size := float64(room.Size)
	switch amount := limit.Takes(value, size); {
	case !limit.IsThreshold() || !measured:
	case room.Size == 0:
		return "its room could not be measured"
	case float64(room.Free) < amount+headroom(amount, size):
		return fmt.Sprintf("only %.0f%% is free", 100*float64(room.Free)/size)
	}
	return ""
}

// allocatableOf names the resource of which a limit takes a part away from scheduling, or is "".
func allocatableOf(limit machine.Limit) string {
	switch limit {
	case machine.Limit{Field: machine.EvictionHard, Name: "memory.available"}:
		return "memory"
	case machine.Limit{Field: machine.EvictionHard, Name: "nodefs.available"}:
		return "ephemeral-storage"
	}
	if limit.IsThreshold() || limit.Name == "pid" {
		return ""
	}
	return limit.Name
}

// podsDoNotFit foresees what a kubelet does as it starts: it fails the pods that no longer fit, and shrinks their
// cgroup.
func (w *World) podsDoNotFit(h *Host, changed machine.Limit, limits machine.Limits) string {
	resource := allocatableOf(changed)
	if resource == "" {
		return ""
	}
	requests, known := w.API.Requests[h.runningName()]
	if !known && (h.Has(machine.Kubelet) || h.Disk.Usage.PodsMemory > 0) {
		return "its pods' requests could not be read"
	}
	room, _ := h.room(resource)
	size := float64(room.Size)
	left := size
	if resource == "memory" {
		left -= float64(h.Disk.Usage.HugePages)
	}
	for limit, value := range limits {
		// A set of CPUs replaces the other reserves of them.
		replaced := resource == "cpu" && limit != machine.CPUSet && limits[machine.CPUSet] != ""
		if allocatableOf(limit) == resource && !replaced {
			left -= limit.Takes(value, size)
		}
	}
	spell := func(amount float64) string {
		if resource == "cpu" {
			return fmt.Sprintf("%.2f cores", amount)
		}
		return Gibibytes(int64(amount))
	}
	const rounding = 1e-6
	switch used := float64(h.Disk.Usage.PodsMemory); {
	case left <= 0:
		return "it would leave pods no " + resource
	case requests[resource] > left+rounding:
		return fmt.Sprintf("its pods request %s, and %s would be left", spell(requests[resource]), spell(left))
	case resource == "memory" && used+headroom(used, size) > left:
		return fmt.Sprintf("its pods use %s, and %s would be left", spell(used), spell(left))
	}
	return ""
}

// NodesToWeigh are those whose pods' requests decide whether a limit is applied.
func (w *World) NodesToWeigh() (names []string) {
	for _, h := range w.Wanted(AnyNode) {
		if h.Want.Limits.Tighten {
			names = append(names, h.runningName())
		}
	}
	return names
}

// SetRequests records what the pods of these nodes ask for.
func (w *World) SetRequests(requests map[string]machine.Requests) {
	if w.API.Requests == nil {
		w.API.Requests = map[string]machine.Requests{}
	}
	maps.Copy(w.API.Requests, requests)
	for _, h := range w.Wanted(AnyNode) {
		if _, read := requests[h.runningName()]; read {
			w.Render(h)
		}
	}
}

// HeldLimits says in a sentence which limits the host goes without, or is "".
// With onlyAsked it leaves out the defaults.
func (h *Host) HeldLimits(onlyAsked bool) string {
	var parts []string
	for _, held := range h.Want.Limits.Held {
		if held.Asked || !onlyAsked {
			parts = append(parts, fmt.Sprintf("%s of %s (%s)", held.Limit, held.Wanted, held.Why))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return "its kubelet is not given " + strings.Join(parts, ", ") + ", which could evict pods. " +
		"Make room and run `rke up`, or lower the value in services.kubelet.config"
}
