package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	kubelet "k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/cpuset"

	"rke/internal/pure/machine"
)

// kubeletFieldSince has the first minor of the fields that not every supported kubelet knows.
var kubeletFieldSince = map[string]int{
	"imageMaximumGCAge": 29, "containerLogMaxWorkers": 30, "containerLogMonitorInterval": 30, "podLogsDir": 30,
	"failCgroupV1": 31, "crashLoopBackOff": 32, "singleProcessOOMKill": 32,
	"imagePullCredentialsVerificationPolicy": 33, "mergeDefaultEvictionSettings": 33,
	"preloadedImagesVerificationAllowlist": 33, "userNamespaces": 33,
	"memoryReservationPolicy": 36, "tlsCurvePreferences": 36, "defaultPodSysctls": 37,
}

// clusterWide are the flags and fields that have to be the same on every node.
var clusterWide = []string{
	"root-dir", "config", "hostname-override", "tls-cert-file", "rotate-server-certificates",
	"tlsCertFile", "serverTLSBootstrap",
}

// ownedFields come along with a block that was copied from another cluster.
var ownedFields = map[string]string{
	"cgroupDriver":  ownCgroupDriver,
	"clusterDNS":    "sends pods away from the cluster's DNS; delete it, or use services.kubelet.cluster_dns_server",
	"clusterDomain": "does not reach the cluster's DNS; use services.kubelet.cluster_domain",

	"containerRuntimeEndpoint": otherRuntime, "imageServiceEndpoint": otherRuntime,
}

var (
	evictionSignals = []string{
		"memory.available", "allocatableMemory.available", "nodefs.available", "nodefs.inodesFree",
		"imagefs.available", "imagefs.inodesFree", "containerfs.available", "containerfs.inodesFree", "pid.available",
	}
	reservable = []string{"cpu", "memory", "ephemeral-storage", "pid"}
)

// kubeletFields are those of a KubeletConfiguration, by their names in the file.
var kubeletFields = sync.OnceValue(func() map[string]reflect.Type {
	return jsonFields(reflect.TypeFor[kubelet.KubeletConfiguration]())
})

func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = f.Type
		}
	}
	return fields
}

// checkKubeletSettings takes services.kubelet.config, and each node's own settings.
func (r *reader) checkKubeletSettings(root place, c *Cluster) {
	shared := flagsOf(root.key("services"), c, "kubelet")
	r.checkKubeletConfig(root.at("services.kubelet.config"), c.Services.Kubelet.Config, shared)
	r.checkSoftThresholds(root.at("services.kubelet.config"), c.KubeletOn(Node{}))
	for i, n := range c.Nodes {
		at, own := root.key("nodes").item(i).key("kubelet"), n.Kubelet
		if !at.written() {
			continue
		}
		checkFlagNames(r, at.key("extra_args"), own.ExtraArgs)
		r.checkEnv(at.key("extra_env"), own.ExtraEnv)
		for j, bind := range own.ExtraBinds {
			r.checkBind(at.key("extra_binds").item(j), bind)
		}
		flags := nodeFlags(at, n)
		r.checkKubeletConfig(at.key("config"), own.Config, slices.Concat(shared, flags))
		if len(own.Config) > 0 {
			r.checkSoftThresholds(at.key("config"), c.KubeletOn(n))
		}
		r.checkRuntimeFlags(at.key("extra_args"), own.ExtraArgs)
		for _, name := range clusterWide {
			if use := flags.last(name); use.name != "" {
				r.fail(use.at, "cannot differ between nodes; move it to services.kubelet")
			} else if own.Config[name] != nil {
				r.fail(at.key("config").key(name), "cannot differ between nodes; move it to services.kubelet")
			}
		}
	}
}

func nodeFlags(at place, n Node) flagUses {
	return usesOf(at, &Service{ExtraArgs: n.Kubelet.ExtraArgs}, "kubelet")
}

// checkKubeletVersion finds the gates, fields and nodes' flags that the chosen kubelet does not know.
func (r *reader) checkKubeletVersion(root place, c *Cluster) {
	programs := c.programs()
	p := programs[slices.IndexFunc(programs, func(p program) bool { return p.key == "kubelet" })]
	checkConfig := func(at place, block map[string]any) {
		for _, name := range sortedKeys(block) {
			if since := kubeletFieldSince[name]; since > p.minor {
				r.warn(at.key(name), "has no effect before Kubernetes 1.%d", since)
			}
		}
		gates, _ := block["featureGates"].(map[string]any)
		for _, name := range sortedKeys(gates) {
			r.checkName(at.key("featureGates").key(name), p, featureGates, name)
		}
	}
	checkConfig(root.at("services.kubelet.config"), c.Services.Kubelet.Config)
	for i, n := range c.Nodes {
		if len(n.Kubelet.Config)+len(n.Kubelet.ExtraArgs) > 0 {
			at := root.key("nodes").item(i).key("kubelet")
			checkConfig(at.key("config"), n.Kubelet.Config)
			r.checkUses(p, nodeFlags(at, n))
		}
	}
}

// checkKubeletConfig is stricter than the kubelet, which passes over a field that it does not know.
func (r *reader) checkKubeletConfig(at place, block map[string]any, flags flagUses) {
	if DropNulls(block); len(block) == 0 {
		return
	}
	if flags.last("config").value != "" {
		r.fail(at, "has no effect, since extra_args.config names a file of your own; keep one of the two")
	}
	r.checkTypeMeta(at, block, "KubeletConfiguration", "kubelet.config.k8s.io/v1beta1")
	r.checkFieldNames(at, block, kubeletFields())
	if cpus, ok := block[machine.ReservedCPUs]; ok {
		block[machine.ReservedCPUs] = fmt.Sprint(cpus) // one CPU alone reads as a number
		if _, err := cpuset.Parse(fmt.Sprint(cpus)); err != nil {
			r.fail(at.key(machine.ReservedCPUs), "is not a list of CPUs such as 0-1,4")
		}
	}
	for _, name := range sortedKeys(block) {
		here := at.key(name)
		values, isBlock := block[name].(map[string]any)
		if isBlock && kubeletFields()[name] == reflect.TypeFor[map[string]string]() {
			spellAsText(values)
			r.checkLimitValues(here, name, values)
		}
		r.decodeDocument(here, map[string]any{name: block[name]}, new(kubelet.KubeletConfiguration))
		sameName := func(use flagUse) bool { return strings.EqualFold(strings.ReplaceAll(use.name, "-", ""), name) }
		if i := slices.IndexFunc(flags, sameName); i >= 0 && name != "featureGates" {
			r.warn(here, "has no effect beside %s, which wins; keep one", flags[i].at.path)
		}
	}
	for _, name := range sortedKeys(ownedFields) {
		if block[name] != nil {
			r.warn(at.key(name), "%s", ownedFields[name])
		}
	}
	if (block["tlsCertFile"] == nil) != (block["tlsPrivateKeyFile"] == nil) {
		r.fail(at, "has only one of tlsCertFile and tlsPrivateKeyFile; set both, or neither")
	}
}

func (r *reader) checkFieldNames(at place, block map[string]any, fields map[string]reflect.Type) {
	for _, name := range sortedKeys(block) {
		t, known := fields[name]
		if !known {
			r.fail(at.key(name), "is no field of a KubeletConfiguration%s", didYouMean(name, sortedKeys(fields)))
			continue
		}
		items, isList := block[name].([]any)
		if !isList {
			items = []any{block[name]}
		}
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		for i, item := range items {
			here := at.key(name)
			if isList {
				here = here.item(i)
			}
			if inner, isBlock := item.(map[string]any); isBlock && t.Kind() == reflect.Struct {
				r.checkFieldNames(here, inner, jsonFields(t))
			}
		}
	}
}

// spellAsText lets `cpu: 1` stand for `cpu: "1"`.
func spellAsText(values map[string]any) {
	for key, value := range values {
		switch value.(type) {
		case int64, float64:
			values[key] = fmt.Sprint(value)
		}
	}
}

func (r *reader) checkLimitValues(at place, field string, values map[string]any) {
	isThreshold := field == machine.EvictionHard || field == machine.EvictionSoft
	names, form := reservable, "a quantity such as 500m or 1Gi"
	if isThreshold {
		names, form = evictionSignals, "a quantity or a share, such as 500Mi or 10%"
	} else if field != machine.KubeReserved && field != machine.SystemReserved {
		return
	}
	for _, name := range sortedKeys(values) {
		text, isText := values[name].(string)
		_, valid := machine.Amount(text, 1)
		if !slices.Contains(names, name) {
			r.fail(at.key(name), "is not one of %s%s", strings.Join(names, ", "), didYouMean(name, names))
		} else if isText && (!valid || !isThreshold && strings.HasSuffix(text, "%")) {
			r.fail(at.key(name), "%s is not %s", quote(text), form)
		}
	}
}

func (r *reader) checkSoftThresholds(at place, k Kubelet) {
	soft, _ := k.Config[machine.EvictionSoft].(map[string]any)
	periods, _ := k.Config["evictionSoftGracePeriod"].(map[string]any)
	for _, signal := range sortedKeys(soft) {
		if soft[signal] != nil && periods[signal] == nil && k.Flag("eviction-soft-grace-period") == "" {
			r.fail(at.key(machine.EvictionSoft).key(signal),
				"needs a time under evictionSoftGracePeriod, or the kubelet refuses to start")
		}
	}
}
