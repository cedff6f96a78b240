package config

import (
	"fmt"
	"maps"
	"slices"
)

// mirroredFields are also given as flags, since rke reads a running kubelet's values of them from its container.
var mirroredFields = map[string]string{
	"address": "address", "port": "port", "healthzBindAddress": "healthz-bind-address", "healthzPort": "healthz-port",
	"cgroupRoot": "cgroup-root", "cgroupsPerQOS": "cgroups-per-qos",
	"tlsCertFile": "tls-cert-file", "serverTLSBootstrap": "rotate-server-certificates",
	"streamingConnectionIdleTimeout": "streaming-connection-idle-timeout",
}

// KubeletOn is services.kubelet with the node's own settings laid over it. The zero Node has none.
func (c *Cluster) KubeletOn(n Node) Kubelet {
	k, own := c.Services.Kubelet, n.Kubelet
	k.Config = Overlay(k.Config, own.Config)
	k.ExtraBinds, k.ExtraEnv = slices.Concat(k.ExtraBinds, own.ExtraBinds), slices.Concat(k.ExtraEnv, own.ExtraEnv)
	k.ExtraArgs, k.ExtraArgsArray = maps.Collect(maps.All(k.ExtraArgs)), maps.Clone(k.ExtraArgsArray)
	for name, value := range own.ExtraArgs {
		k.ExtraArgs[name] = value
		delete(k.ExtraArgsArray, name)
	}
	// A blank one would replace rke's file by none, and a kubelet without a file lets anyone in.
	if k.Flag("config") == "" {
		delete(k.ExtraArgs, "config")
		delete(k.ExtraArgsArray, "config")
	}
	for field, flag := range mirroredFields {
		if value := k.Config[field]; value != nil && k.Flag(flag) == "" {
			k.ExtraArgs[flag] = fmt.Sprint(value)
		}
	}
	return k
}

// Overlay merges blocks key by key. Any other value of top replaces that of base. Neither is changed.
func Overlay(base, top map[string]any) map[string]any {
	merged := maps.Collect(maps.All(base))
	for key, value := range top {
		if block, isBlock := value.(map[string]any); isBlock {
			below, _ := base[key].(map[string]any)
			value = Overlay(below, block)
		}
		merged[key] = value
	}
	return merged
}

// DropNulls takes the keys without a value out of a block, and out of the blocks in it.
func DropNulls(block map[string]any) {
	for key, value := range block {
		if inner, isBlock := value.(map[string]any); isBlock {
			DropNulls(inner)
		} else if value == nil {
			delete(block, key)
		}
	}
}
