package preflight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// listener is a port that something of ours opens.
type listener struct {
	port machine.Port
	// container exists where the port is ours. For a pod's port it is the kubelet.
	container string
	on        func(config.Node) bool
	// clients must reach it from other hosts. It is nil if none need to.
	clients func(config.Node) bool
	// addon names the pods that open it, if the container itself does not.
	addon string
	// optional ports can be taken without stopping the cluster.
	optional bool
}

func tcp(number int) machine.Port { return machine.Port{Number: number} }

func portName(p machine.Port) string {
	if p.UDP {
		return strconv.Itoa(p.Number) + "/udp"
	}
	return strconv.Itoa(p.Number) + "/tcp"
}

// listeners leaves out the ports that extra_args may have moved.
func listeners(c *config.Cluster) (list []listener) {
	type roles = func(config.Node) bool
	add := func(port int, container string, on, clients roles, args map[string]string, movedBy ...string) {
		if !slices.ContainsFunc(movedBy, func(flag string) bool { return args[flag] != "" }) {
			list = append(list, listener{port: tcp(port), container: container, on: on, clients: clients})
		}
	}
	all, etcd, control, s := plan.AnyNode, config.Node.IsEtcd, config.Node.IsControlPlane, c.Services
	if !c.ExternalEtcd() {
		add(2379, machine.Etcd, etcd, plan.EtcdOrControlPlane, s.Etcd.ExtraArgs, "listen-client-urls")
		add(2380, machine.Etcd, etcd, etcd, s.Etcd.ExtraArgs, "listen-peer-urls")
		if c.ExposeMetrics {
			add(2381, machine.Etcd, etcd, nil, s.Etcd.ExtraArgs, "listen-metrics-urls")
		}
	}
	add(6443, machine.APIServer, control, all, s.KubeAPI.ExtraArgs, "secure-port", "bind-address")
	add(6443, machine.APIProxy, func(n config.Node) bool { return !n.IsControlPlane() }, nil, nil)
	add(10257, machine.ControllerManager, control, nil, s.KubeController.ExtraArgs, "secure-port")
	add(10259, machine.Scheduler, control, nil, s.Scheduler.ExtraArgs, "secure-port")
	kubelet := c.KubeletOn(config.Node{}).ExtraArgs
	for _, n := range c.Nodes {
		if len(n.Kubelet.Config)+len(n.Kubelet.ExtraArgs) > 0 {
			maps.Copy(kubelet, c.KubeletOn(n).ExtraArgs)
		}
	}
	add(10250, machine.Kubelet, all, control, kubelet, "port", "address")
	add(10248, machine.Kubelet, all, nil, kubelet, "healthz-port")
	if s.KubeProxy.Runs() {
		add(10249, machine.KubeProxy, all, nil, s.KubeProxy.ExtraArgs, "metrics-bind-address", "metrics-port")
		add(10256, machine.KubeProxy, all, nil, s.KubeProxy.ExtraArgs, "healthz-bind-address", "healthz-port")
	}

	list = append(list, listener{
		port: c.Network.Port(), addon: "the pod network", container: machine.Kubelet, on: all, clients: all,
	})
	for _, port := range c.Ingress.HostPorts() {
		list = append(list, listener{
			port: tcp(port), addon: "the ingress", container: machine.Kubelet, on: config.Node.IsWorker, optional: true,
		})
	}
	return slices.DeleteFunc(list, func(l listener) bool { return l.port.Number <= 0 })
}

func listens(h *plan.Host, port machine.Port) bool {
	return slices.Contains(h.Disk.System.Listening, port)
}

// ownsPort reports whether a container of ours or RKE1's explains why the port is in use.
func (c *Checker) ownsPort(l listener, h *plan.Host) bool {
	if l.addon != "" {
		return c.mayRunPods(h) || l.port.UDP && hasFlannelDevice(h)
	}
	up := func(name string) bool { return h.Instances[name].Running || h.Instances[name].Restarting }
	// A change of role hands this port from the one to the other.
	if l.container == machine.APIServer || l.container == machine.APIProxy {
		return up(machine.APIServer) || up(machine.APIProxy)
	}
	return up(l.container)
}

// mayRunPods allows for pods that have outlived the kubelet's container, or containerd's too.
func (c *Checker) mayRunPods(h *plan.Host) bool {
	return h.Has(machine.Kubelet) || h.Has(machine.Containerd) || h.Disk.System.OrphanPods || !c.IsNew(h) && !h.Blank()
}

// hasFlannelDevice finds the device through which the kernel holds flannel's port. The next pod takes it over.
func hasFlannelDevice(h *plan.Host) bool {
	return slices.ContainsFunc(h.Disk.System.Addresses, func(a machine.Address) bool {
		return strings.HasPrefix(a.Interface, "flannel")
	})
}

func (c *Checker) checkFreePorts(r *Report, h *plan.Host) {
	if c.options.SkipPorts || h.Foreign != "" {
		return
	}
	for _, l := range listeners(c.world.Config) {
		if !l.on(h.Node) || !listens(h, l.port) || c.ownsPort(l, h) {
			continue
		}
		flags := "-ltnp"
		if l.port.UDP {
			flags = "-lunp"
		}
		r.Add(h, c.gains(h, l.on) && !l.optional, "port in use",
			fmt.Sprintf("another program has %s, which %s needs", portName(l.port), cmp.Or(l.addon, l.container)),
			fmt.Sprintf("find it with `ss %s sport = :%d` and stop it", flags, l.port.Number))
	}
}
