package services

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// maxArgument is the longest argument or variable with which Linux starts a program.
const maxArgument = 128<<10 - 1

// serviceKeys gives each container's block in cluster.yml.
var serviceKeys = map[string]string{
	machine.Etcd: "services.etcd", machine.APIServer: "services.kube-api",
	machine.ControllerManager: "services.kube-controller", machine.Scheduler: "services.scheduler",
	machine.Kubelet: "services.kubelet", machine.KubeProxy: "services.kubeproxy",
}

// Check renders the components of a resolved cluster for hosts of which nothing is known, and finds what could
// start on none. Its error joins a config.KeyError for each fault.
func Check(c *config.Cluster) error {
	in := Input{Cluster: c, Prefix: c.PrefixPath, EtcdVersion: c.EtcdVersion(), AgentVersion: "any"}
	// Nodes with the same roles differ only in their names, addresses and taints.
	samples := map[string]config.Node{}
	faults := map[string]error{}
	note := func(errs ...error) {
		for _, err := range errs {
			if blamed, ok := errors.AsType[*config.KeyError](err); ok {
				faults[blamed.Key] = cmp.Or(faults[blamed.Key], error(blamed))
			} else if err != nil {
				faults[""] = err
			}
		}
	}
	for _, n := range c.Nodes {
		if n.IsEtcd() {
			in.EtcdServers = append(in.EtcdServers, ClientURL(n))
			note(checkEtcdListeners(c, n))
		}
		if n.IsControlPlane() {
			in.APIServers = append(in.APIServers, internalAddress(n))
			note(checkAPIFamily(c, n))
		}
		if roles := fmt.Sprint(n.IsEtcd(), n.IsControlPlane()); len(n.Taints) >= len(samples[roles].Taints) {
			samples[roles] = n
		}
	}
	for _, roles := range slices.Sorted(maps.Keys(samples)) {
		in.Node = samples[roles]
		for _, kind := range newNode(in).kinds() {
			if kind.wanted {
				component, err := newNode(in).build(kind)
				note(err, checkLengths(c, kind.name, component.Container))
			}
		}
	}
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(faults)) {
		errs = append(errs, faults[key])
	}
	return errors.Join(errs...)
}

func blame(key string, err error) error {
	if err == nil {
		return nil
	}
	return &config.KeyError{Key: key, Err: err}
}

// checkLengths never quotes a value, which may be a secret.
func checkLengths(c *config.Cluster, name string, container machine.Container) error {
	key, env := cmp.Or(serviceKeys[name], "services"), container.Env
	if name == machine.Containerd {
		key, env = "services.containerd", c.Services.Containerd.ExtraEnv
	}
	for _, text := range slices.Concat(container.Entrypoint, container.Args, env) {
		if len(text) > maxArgument {
			setting, _, _ := strings.Cut(text, "=")
			return blame(key, fmt.Errorf("%.80s is %d bytes long, and Linux starts no program with an argument or "+
				"a variable of 128 KiB or more; shorten it, or pass it in a file", setting, len(text)))
		}
	}
	return nil
}

// checkAPIFamily is about the `kubernetes` Service, whose address and endpoints must be of one IP family.
func checkAPIFamily(c *config.Cluster, n config.Node) error {
	api := c.Services.KubeAPI
	first, _, _ := strings.Cut(cmp.Or(api.Flag("service-cluster-ip-range"), api.ServiceClusterIPRange), ",")
	services, err := netip.ParsePrefix(strings.TrimSpace(first))
	ip, _ := netip.ParseAddr(cmp.Or(api.Flag("advertise-address"), internalAddress(n)))
	if err != nil || !ip.IsGlobalUnicast() || ip.Unmap().Is4() == services.Addr().Is4() ||
		api.Flag("endpoint-reconciler-type") == "none" {
		return nil
	}
	return blame("services.kube-api.service_cluster_ip_range", fmt.Errorf("the API server on %s refuses to start, "+
		"because its address %s and the first service range, %s, are of different IP families; give the node an "+
		"internal_address of that range's family, or on a new cluster change the range", n.Name(), ip, services))
}

// checkEtcdListeners refuses listeners of the user's that leave out an address at which a member is looked for.
func checkEtcdListeners(c *config.Cluster, n config.Node) error {
	extra := c.Services.Etcd.Service
	needs := map[string][]string{"listen-client-urls": {ClientURL(n), LocalClientURL(n)}}
	isPeer := func(other config.Node) bool { return other.IsEtcd() && other.Name() != n.Name() }
	if slices.ContainsFunc(c.Nodes, isPeer) {
		needs["listen-peer-urls"] = []string{PeerURL(n)}
	}
	for _, flag := range slices.Sorted(maps.Keys(needs)) {
		listeners := etcdSetting(extra, flag)
		for _, needed := range needs[flag] {
			if listeners != "" && !listensAt(listeners, needed) {
				return blame(etcdKey(extra, flag), fmt.Errorf("leaves out %s, where the member on %s is reached; "+
					"delete %s, or have it listen on 0.0.0.0", needed, n.Name(), flag))
			}
		}
	}
	return nil
}

// listensAt takes any listener for one at a name, since only the host can resolve that.
func listensAt(listeners, needed string) bool {
	want, err := url.Parse(needed)
	if err != nil {
		return false
	}
	wantIP, _ := netip.ParseAddr(want.Hostname())
	for listener := range strings.SplitSeq(listeners, ",") {
		have, err := url.Parse(strings.TrimSpace(listener))
		if err != nil || have.Scheme != want.Scheme || have.Port() != want.Port() {
			continue
		}
		host := have.Hostname()
		if host == "localhost" {
			host = loopback
		}
		if ip, _ := netip.ParseAddr(cmp.Or(host, anyAddress)); ip.IsUnspecified() || ip == wantIP || !wantIP.IsValid() {
			return true
		}
	}
	return false
}

// etcdKey is where cluster.yml sets the first of some flags that it sets at all.
func etcdKey(extra config.Service, flags ...string) string {
	for _, flag := range flags {
		if _, ok := extra.ExtraArgsArray[flag]; ok {
			return "services.etcd.extra_args_array." + flag
		} else if _, ok := extra.ExtraArgs[flag]; ok {
			return "services.etcd.extra_args." + flag
		}
	}
	return "services.etcd"
}
