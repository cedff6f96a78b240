package plan_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// clusterFile is a cluster.yml. A node is written "n1:ecw", for etcd, controlplane and worker.
type clusterFile struct {
	name    string
	nodes   []string
	version string
	// args has one extra argument for a service, as "flag: value".
	args     map[string]string
	encrypt  bool
	strategy string
	// settings are YAML values by the path of their key, and beat all else. A node's are under its host: "n1.user".
	settings map[string]string
}

func (f clusterFile) has(name string, role rune) bool {
	return slices.ContainsFunc(f.nodes, func(n string) bool {
		return n[:2] == name && (role == 0 || strings.ContainsRune(n[3:], role))
	})
}

func (f clusterFile) with(role rune) []string {
	return slices.DeleteFunc(slices.Clone(f.nodes), func(n string) bool { return !strings.ContainsRune(n[3:], role) })
}

func (f clusterFile) text() string {
	text := fmt.Sprintf("kubernetes_version: %s\nupgrade_strategy: {%s}\nnodes:\n", f.version, f.strategy)
	if f.name != "" {
		text = "cluster_name: " + f.name + "\n" + text
	}
	for _, n := range f.nodes {
		roles := strings.NewReplacer("e", "etcd,", "c", "controlplane,", "w", "worker,").Replace(n[3:])
		text += fmt.Sprintf("- {address: 192.0.2.%s, hostname_override: %s, user: u, role: [%s]}\n",
			n[1:2], n[:2], roles)
	}
	text += fmt.Sprintf("services:\n  kube-api: {extra_args: {%s}, secrets_encryption_config: {enabled: %t}}\n",
		f.args["kube-api"], f.encrypt)
	for _, service := range []string{"etcd", "scheduler", "kubelet"} {
		text += fmt.Sprintf("  %s: {extra_args: {%s}}\n", service, f.args[service])
	}
	return withSettings(text, f)
}

func withSettings(text string, f clusterFile) string {
	if len(f.settings) == 0 {
		return text
	}
	root := decodeYAML(text).(map[string]any)
	for _, path := range slices.Sorted(maps.Keys(f.settings)) {
		block, keys := root, strings.Split(path, ".")
		if i := slices.IndexFunc(f.nodes, func(n string) bool { return n[:2] == keys[0] }); i >= 0 {
			block, keys = root["nodes"].([]any)[i].(map[string]any), keys[1:]
		}
		for _, key := range keys[:len(keys)-1] {
			block = innerBlock(block, key)
		}
		block[keys[len(keys)-1]] = decodeYAML(f.settings[path])
	}
	data, err := yaml.Marshal(root)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// innerBlock makes the block if need be. Of a list, written "key[]", it is the first.
func innerBlock(block map[string]any, key string) map[string]any {
	key, isList := strings.CutSuffix(key, "[]")
	switch inner := block[key].(type) {
	case map[string]any:
		return inner
	case []any:
		return inner[0].(map[string]any)
	}
	inner := map[string]any{}
	if block[key] = inner; isList {
		block[key] = []any{inner}
	}
	return inner
}

func decodeYAML(text string) (value any) {
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		panic(fmt.Sprint(text, ": ", err))
	}
	return value
}

// set takes keys and values in turn. Copies of the file are not affected.
func (f *clusterFile) set(pairs ...string) {
	settings := map[string]string{}
	maps.Copy(settings, f.settings)
	for pair := range slices.Chunk(pairs, 2) {
		settings[pair[0]] = pair[1]
	}
	f.settings = settings
}

func (f clusterFile) address(host string) string {
	return cmp.Or(f.settings[host+".address"], "192.0.2."+host[1:])
}

func (f clusterFile) internalAddress(host string) string {
	return cmp.Or(f.settings[host+".internal_address"], f.address(host))
}

func (f clusterFile) nodeName(host string) string {
	if name, isSet := f.settings[host+".hostname_override"]; isSet {
		return cmp.Or(name, f.address(host))
	}
	return host
}
