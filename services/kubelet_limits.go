package services

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

const (
	mebibyte    = 1 << 20
	noThreshold = "0%"
)

// limitFlags has the flag that replaces each field as a whole.
var limitFlags = map[string]string{
	machine.EvictionHard: "eviction-hard", machine.EvictionSoft: "eviction-soft",
	machine.KubeReserved: "kube-reserved", machine.SystemReserved: "system-reserved",
	machine.ReservedCPUs: "reserved-cpus",
}

// defaultLimits are upstream's thresholds, and a reserve unless the user has sized one.
func (n node) defaultLimits(settings config.Kubelet) map[string]any {
	thresholds := map[string]any{
		"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%",
		"imagefs.available": "15%", "imagefs.inodesFree": "5%",
	}
	if settings.Flag("reserved-memory") != "" { // whose sum has to match the reserves and this threshold
		delete(thresholds, "memory.available")
	}
	limits := map[string]any{machine.EvictionHard: thresholds}
	hasField := func(field string) bool { _, has := settings.Config[field]; return has }
	hasFlag := func(flag string) bool { return settings.Flag(flag) != "" }
	if reserve := n.reserve(); reserve != nil &&
		!slices.ContainsFunc([]string{machine.KubeReserved, machine.SystemReserved, machine.ReservedCPUs}, hasField) &&
		!slices.ContainsFunc([]string{"kube-reserved", "system-reserved", "reserved-cpus"}, hasFlag) {
		limits[machine.SystemReserved] = reserve
	}
	return limits
}

// reserve is for etcd and the control plane, which run outside the pods' cgroup and request nothing.
// It is at most a quarter of the host, which leaves a small one room for the add-ons.
func (n node) reserve() map[string]any {
	var millicores, mebibytes int64
	if n.Node.IsEtcd() {
		millicores, mebibytes = 100, 256
	}
	if n.Node.IsControlPlane() {
		millicores, mebibytes = millicores+400, mebibytes+768
	}
	// Rounded, since a new kernel reports a slightly different size.
	millicores = min(millicores, int64(n.Engine.Cores)*250)
	mebibytes = min(mebibytes, n.Engine.MemoryBytes/mebibyte/4/64*64)
	if millicores == 0 || mebibytes == 0 {
		return nil
	}
	return map[string]any{"cpu": fmt.Sprintf("%dm", millicores), "memory": fmt.Sprintf("%dMi", mebibytes)}
}

// KubeletLimits are all that the node's kubelet should have, before any is held back. Those of asked come from
// cluster.yml's config. Those of forced come from its flags, and cannot be held back.
func KubeletLimits(in Input) (all, asked, forced machine.Limits) {
	settings := in.Cluster.KubeletOn(in.Node)
	if settings.Flag("config") != "" {
		return nil, nil, nil
	}
	all = limitsIn(config.Overlay(node{Input: in}.defaultLimits(settings), settings.Config))
	forced = machine.Limits{}
	overrideByFlags(all, settings.FlagValues)
	overrideByFlags(forced, settings.FlagValues)
	return all, limitsIn(settings.Config), forced
}

// LimitsInForce are those of a kubelet's container, rke's or RKE1's. Without one, they are those of its last file.
func LimitsInForce(kubelet machine.Container, files map[string]machine.File) machine.Limits {
	// What cannot be read counts as no limit, so that each is weighed afresh.
	var document map[string]any
	if kubelet.Name == "" {
		_ = yaml.Unmarshal(files[kubeletConfigFile].Content, &document)
	} else {
		_ = json.Unmarshal([]byte(kubelet.Labels[machine.LimitsLabel]), &document)
	}
	limits := limitsIn(document)
	args := machine.Container{Args: kubelet.Args}
	overrideByFlags(limits, func(flag string) []string { return FlagValues(args, flag) })
	return limits
}

func limitsIn(document map[string]any) machine.Limits {
	limits := machine.Limits{}
	if cpus, ok := document[machine.ReservedCPUs].(string); ok {
		limits[machine.CPUSet] = cpus
	}
	for field := range limitFlags {
		values, _ := document[field].(map[string]any)
		for name, value := range values {
			if text, ok := value.(string); ok {
				limits[machine.Limit{Field: field, Name: name}] = text
			}
		}
	}
	return limits
}

func overrideByFlags(limits machine.Limits, valuesOf func(flag string) []string) {
	for field, flag := range limitFlags {
		values := valuesOf(flag)
		if len(values) == 0 {
			continue
		}
		for limit := range limits {
			if limit.Field == field {
				delete(limits, limit)
			}
		}
		if field == machine.ReservedCPUs {
			limits[machine.CPUSet] = values[len(values)-1]
		}
		for item := range strings.SplitSeq(strings.Join(values, ","), ",") {
			if name, value, ok := strings.Cut(strings.Replace(item, "<", "=", 1), "="); ok {
				limits[machine.Limit{Field: field, Name: strings.TrimSpace(name)}] = strings.TrimSpace(value)
			}
		}
	}
}

func limitsLabel(document map[string]any) string {
	limits := map[string]any{}
	for field := range limitFlags {
		if document[field] != nil {
			limits[field] = document[field]
		}
	}
	text, _ := json.Marshal(limits) // the document has been written as YAML, by way of JSON
	return string(text)
}

// heldSetting is the block that keeps a limit as it is in force. It spells out that there is no threshold, since
// mergeDefaultEvictionSettings would fill a gap.
func heldSetting(limit machine.Limit, inForce string) map[string]any {
	switch {
	case limit == machine.CPUSet:
		return nested(inForce, limit.Field)
	case limit.IsThreshold():
		return nested(cmp.Or(inForce, noThreshold), limit.Field, limit.Name)
	case inForce == "":
		return nested(nil, limit.Field, limit.Name)
	}
	return nested(inForce, limit.Field, limit.Name)
}
