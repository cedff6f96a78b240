package services

import (
	"cmp"
	"net"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// ProbeOf says how to ask a container for its health. It goes by the flags that the container
// has, not by cluster.yml, so it also suits an outdated one and RKE1's.
func ProbeOf(c machine.Container) machine.Probe {
	flag := func(name string) string {
		value, _ := Flag(c, name)
		return value
	}
	switch c.Name {
	case machine.APIServer, machine.APIProxy:
		return machine.Probe{URL: localAPI + "/readyz?verbose"}
	case machine.Containerd:
		return machine.Probe{Socket: machine.RuntimeSocket}
	case machine.ControllerManager:
		return portProbe("https", flag("bind-address"), cmp.Or(flag("secure-port"), "10257"), "/healthz")
	case machine.Scheduler:
		return portProbe("https", flag("bind-address"), cmp.Or(flag("secure-port"), "10259"), "/healthz")
	case machine.Kubelet:
		return portProbe("http", flag("healthz-bind-address"), cmp.Or(flag("healthz-port"), "10248"), "/healthz")
	case machine.KubeProxy:
		return kubeProxyProbe(c, flag("healthz-bind-address"), flag("healthz-port"))
	}
	return machine.Probe{}
}

func portProbe(scheme, listen, port, page string) machine.Probe {
	if port == "0" {
		return machine.Probe{}
	}
	return machine.Probe{URL: localURL(scheme, listen, port, page), SelfSigned: scheme == "https"}
}

func kubeProxyProbe(c machine.Container, listen, port string) machine.Probe {
	if listen == "" {
		return machine.Probe{}
	}
	if host, given, err := net.SplitHostPort(listen); err == nil {
		listen, port = host, given
	}
	page := "/healthz"
	if v, err := config.ParseVersion(c.Labels[machine.VersionLabel]); err == nil && v.Minor >= 29 {
		page = "/livez" // /healthz also fails on a node that is about to be deleted
	}
	return portProbe("http", listen, cmp.Or(port, "10256"), page)
}
