package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// service is a port that something of ours opens.
type service struct {
	port machine.Port
	what string
	// container exists where the port is ours. For a pod's port it is the kubelet.
	container string
	on        func(config.Node) bool
	// clients must reach it from other hosts. It is nil if none need to.
	clients func(config.Node) bool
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

// services leaves out the ports that extra_args may have moved.
func services(c *config.Cluster) []service {
	var list []service
	add := func(s service, settings config.Service, movedBy ...string) {
		moved := slices.ContainsFunc(movedBy, func(flag string) bool { return settings.ExtraArgs[flag] != "" })
		if s.what = cmp.Or(s.what, s.container); s.port.Number > 0 && !moved {
			list = append(list, s)
		}
	}
	all, etcd, control, s := plan.AnyNode, config.Node.IsEtcd, config.Node.IsControlPlane, c.Services
	if !c.ExternalEtcd() {
		add(service{port: tcp(2379), container: machine.Etcd, on: etcd, clients: plan.Keeper}, s.Etcd.Service, "listen-client-urls")
		add(service{port: tcp(2380), container: machine.Etcd, on: etcd, clients: etcd}, s.Etcd.Service, "listen-peer-urls")
	}
	add(service{port: tcp(6443), container: machine.APIServer, on: control, clients: all}, s.KubeAPI.Service, "secure-port", "bind-address")
	add(service{port: tcp(6443), container: machine.APIProxy, on: func(n config.Node) bool { return !n.IsControlPlane() }}, config.Service{})
	add(service{port: tcp(10257), container: machine.ControllerManager, on: control}, s.KubeController.Service, "secure-port")
	add(service{port: tcp(10259), container: machine.Scheduler, on: control}, s.Scheduler.Service, "secure-port")
	add(service{port: tcp(10250), container: machine.Kubelet, on: all, clients: control}, s.Kubelet.Service, "port", "address")
	add(service{port: tcp(10248), container: machine.Kubelet, on: all}, s.Kubelet.Service, "healthz-port")
	add(service{port: tcp(10249), container: machine.KubeProxy, on: all}, s.KubeProxy.Service, "metrics-bind-address", "metrics-port")
	add(service{port: tcp(10256), container: machine.KubeProxy, on: all}, s.KubeProxy.Service, "healthz-bind-address", "healthz-port")
	add(service{port: c.Network.Port(), what: "the pod network", container: machine.Kubelet, on: all, clients: all}, config.Service{})
	if c.Ingress.Provider != config.ProviderNone && c.Ingress.NetworkMode != config.NetworkModeNone {
		for _, number := range []int{c.Ingress.HTTPPort, c.Ingress.HTTPSPort} {
			add(service{port: tcp(number), what: "the ingress", container: machine.Kubelet, on: config.Node.IsWorker, optional: true}, config.Service{})
		}
	}
	return list
}

func listens(h *plan.Host, port machine.Port) bool {
	return slices.Contains(h.Disk.System.Listening, port)
}

// holds reports whether a container of ours or RKE1's explains why the port is in use.
func (s service) holds(h *plan.Host) bool {
	if s.what != s.container {
		return h.Has(s.container) // pods outlive a stopped kubelet
	}
	up := func(name string) bool { return h.Instances[name].Running || h.Instances[name].Restarting }
	// A change of role hands this port from the one to the other.
	if s.container == machine.APIServer || s.container == machine.APIProxy {
		return up(machine.APIServer) || up(machine.APIProxy)
	}
	return up(s.container)
}

func (c *Checker) checkFreePorts(r *Report, h *plan.Host) {
	if c.options.SkipPorts || h.Foreign != "" {
		return
	}
	for _, s := range services(c.world.Config) {
		if !s.on(h.Node) || !listens(h, s.port) || s.holds(h) {
			continue
		}
		flags := "-ltnp"
		if s.port.UDP {
			flags = "-lunp"
		}
		r.Add(h, c.gains(h, s.on) && !s.optional, "port in use", fmt.Sprintf("another program has %s, which %s needs", portName(s.port), s.what),
			fmt.Sprintf("find it with `ss %s sport = :%d` and stop it", flags, s.port.Number))
	}
}
