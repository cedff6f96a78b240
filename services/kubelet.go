package services

import (
	"cmp"
	_ "embed"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/pki"
)

//go:embed kubelet.sh
var kubeletSource string

var kubeletScript = withoutComments(kubeletSource)

const (
	taintsFlag      = "register-with-taints"
	volumePluginDir = stockKubeletRoot + "/volumeplugins"

	// kubeletHostMount is the host's / in the kubelet's container. Users' extra_binds often take /host.
	kubeletHostMount = "/rke/host"
	// kubeletOwnDir holds the image and its tools as the kubelet sees them. On the host it stays empty.
	kubeletOwnDir = "/run/rke/kubelet"
	cadvisorDir   = "/run/containerd"
	cephDir       = "/etc/ceph"
)

func (n node) kubelet() (Component, error) {
	files, login := fileSet{}, nodeLeaf(n.Node)
	f := n.kubeletFlags()
	f["kubeconfig"] = files.kubeconfig(n.Keys, login)
	f["client-ca-file"] = files.trust(n.Keys, pki.KubeCA)
	n.addKubeletHost(f)
	if err := n.addCloud(f, files); err != nil {
		return Component{}, err
	}

	// The driver has to be containerd's, and the node-local cache is no use unless pods ask it.
	user := n.Cluster.KubeletOn(n.Node)
	extra := withFlag(user.Service, "cgroup-driver", cmp.Or(n.Engine.CgroupDriver, "cgroupfs"))
	if ip := n.Cluster.DNS.NodeLocal.IPAddress; ip != "" {
		extra = withFlag(extra, "cluster-dns", ip)
	}

	leaves := []pki.Leaf{login}
	if hasServingLeaf(n.Keys, n.Node) && !ownServingCerts(n.Cluster) {
		var guesses []string
		if f["node-ip"] == "" || extra.Flag("node-ip") != "" {
			guesses = n.primaryIPs()
		}
		serving := kubeletServingLeaf(n.Node, guesses)
		f["tls-cert-file"], f["tls-private-key-file"] = inContainer(serving.CertFile()), inContainer(serving.KeyFile())
		leaves = append(leaves, serving)
	}

	labels, err := n.addKubeletConfig(f, files, user)
	if err != nil {
		return Component{}, err
	}
	logins, err := podLogins(n.Cluster)
	if err != nil {
		return Component{}, err
	}
	wanted := "no"
	if logins != "" {
		wanted = "yes"
		files.private(loginsFile, logins)
	}
	backend := "nft"
	if n.System.LegacyIptables {
		backend = "legacy"
	}
	extra.ExtraBinds = withSlavePropagation(extra.ExtraBinds)
	c := n.kubernetesContainer(machine.Kubelet, n.images.Kubelet, f, extra, n.kubeletBinds(extra)...)
	maps.Copy(c.Labels, labels)
	redirects := n.kubeletRedirects(c.Binds)
	settings := []string{
		kubeletHostMount, kubeletOwnDir, backend, f["root-dir"], inContainer(loginsFile), wanted, machine.RuntimeSocket,
		strconv.Itoa(len(redirects)),
	}
	c.Entrypoint = shellCommand("start-kubelet", kubeletScript, slices.Concat(settings, redirects, c.Entrypoint)...)
	// Unless the user binds them, the registry logins in root's home are not for every pod to use.
	if !slices.ContainsFunc(c.Binds, func(bind string) bool { return isWithin(targetOf(bind), "/root") }) &&
		envValue(c.Env, "HOME") == "" {
		c.Env = append(c.Env, "HOME="+kubeletOwnDir)
	}
	c.Privileged, c.ReadOnly = true, true
	return Component{Container: c, Files: files, Leaves: leaves}, nil
}

func (n node) kubeletFlags() flags {
	settings := n.Cluster.Services.Kubelet
	f := flags{
		"hostname-override":            n.Node.Name(),
		"address":                      anyAddress,
		"read-only-port":               "0",
		"anonymous-auth":               "false",
		"authentication-token-webhook": "true",
		"authorization-mode":           "Webhook",
		"tls-cipher-suites":            tlsCiphers,
		"container-runtime-endpoint":   "unix://" + machine.RuntimeSocket,
		"root-dir":                     KubeletRoot(n.Cluster, n.Prefix),
		"volume-plugin-dir":            volumePluginDir,
		"cgroups-per-qos":              "true",
		"fail-swap-on":                 strconv.FormatBool(settings.FailSwapOn),
		"make-iptables-util-chains":    "true",
		"cluster-domain":               settings.ClusterDomain,
		"cluster-dns":                  settings.ClusterDNSServer,
		"v":                            "2",
	}
	if n.version.Minor < 35 {
		f["pod-infra-container-image"] = n.images.Pause
	}
	if n.version.Minor < 37 { // from then on, 0 lifts the limit
		f["event-qps"] = "0"
	}
	var taints []string
	for _, taint := range NodeTaints(n.Node) {
		taints = append(taints, strings.TrimSuffix(taint.Key+"="+taint.Value, "=")+":"+taint.Effect)
	}
	if len(taints) > 0 {
		f[taintsFlag] = strings.Join(taints, ",")
	}
	return f
}

// addKubeletHost adds the flags that depend on what the host has and allows.
func (n node) addKubeletHost(f flags) {
	if ip, ok := n.ownIP(); ok {
		f["node-ip"] = ip.String()
		if other, ok := n.otherFamilyIP(ip); ok {
			f["node-ip"] += "," + other.String()
		}
	}
	f["resolv-conf"] = "/etc/resolv.conf"
	if n.System.SystemdResolved { // whose stub, on a loopback address, pods cannot reach
		f["resolv-conf"] = "/run/systemd/resolve/resolv.conf"
	}
	if !n.Engine.CgroupV2 && n.version.Minor >= 35 {
		f["fail-cgroupv1"] = "false"
	}
	if !n.System.CanLowerOOMScore {
		f["oom-score-adj"] = "0"
	}
}

// kubeletBinds are the host's root, the sources of redirects, and what the image's own tools need.
func (n node) kubeletBinds(extra config.Service) []string {
	binds := []string{
		"/:" + kubeletHostMount + ":rslave",
		samePath(KubeletRoot(n.Cluster, n.Prefix), "rshared"),
		samePath("/run", "rslave"),
		// cAdvisor always dials containerd.sock there. A bound socket would go stale; a directory does not.
		machine.RuntimeDir + ":" + cadvisorDir + ":rslave",
		samePath("/dev"), samePath("/lib/modules", "ro"),
	}
	if n.Cluster.Services.Kubelet.VolumeTools {
		binds = append(binds, n.cephBind())
	}
	// RKE1's kubelet had the host's /etc there, and a flag such as resolv-conf may still say so.
	if strings.Contains(strings.Join(flags{}.args(extra), " "), "=/host/etc/") {
		binds = append(binds, "/etc:/host/etc:ro,rslave")
	}
	return binds
}

func (n node) cephBind() string { return onHost(n.Prefix, cephDir) + ":" + cephDir }

// kubeletRedirects are the paths at which the kubelet must see a bind, and not the host's directory of that name:
// those whose source differs, and those through which its own mounts reach the host.
func (n node) kubeletRedirects(binds []string) []string {
	var targets []string
	for _, bind := range binds {
		source, target := splitBind(bind)
		shared := hasBindOption(bind, "shared", "rshared")
		if (source != target || shared) && target != kubeletHostMount && bind != n.cephBind() {
			targets = append(targets, target)
		}
	}
	// A redirect brings along the binds inside it.
	return slices.DeleteFunc(slices.Clone(targets), func(target string) bool {
		return slices.ContainsFunc(targets, func(other string) bool { return isWithin(path.Dir(target), other) })
	})
}

// withSlavePropagation lets binds that lead elsewhere show disks that are mounted later, unless they say otherwise.
func withSlavePropagation(binds []string) []string {
	binds = slices.Clone(binds)
	for i, bind := range binds {
		source, target := splitBind(bind)
		switch {
		case source == target || !path.IsAbs(source):
		case hasBindOption(bind, "shared", "rshared", "slave", "rslave", "private", "rprivate"):
		case strings.Count(bind, ":") == 1:
			binds[i] += ":rslave"
		default:
			binds[i] += ",rslave"
		}
	}
	return binds
}

func (n node) kubeProxy() (Component, error) {
	extra := n.Cluster.Services.KubeProxy.Service
	files, leaf := fileSet{}, systemLeaf(machine.KubeProxy)
	f := flags{
		"kubeconfig":           files.kubeconfig(n.Keys, leaf),
		"hostname-override":    n.Node.Name(),
		"cluster-cidr":         n.Cluster.Services.KubeController.ClusterCIDR,
		"healthz-bind-address": loopback,
		"proxy-mode":           "iptables",
		"v":                    "2",
	}
	// Until the cloud controller has run, the Node has no address for kube-proxy to read.
	if ip, ok := n.ownIP(); ok && n.Cluster.CloudProvider.Name != "" {
		f["bind-address"] = ip.String()
	}
	if n.Cluster.ExposeMetrics {
		f["metrics-bind-address"] = n.metricsAddress("10249")
	}
	if !n.System.CanSizeConntrack {
		f["conntrack-max-per-core"] = "0"
	}
	if !n.System.CanLowerOOMScore {
		f["oom-score-adj"] = "0"
	}
	c := n.kubernetesContainer(machine.KubeProxy, n.images.KubeProxy, f, extra,
		samePath("/run", "rslave"), samePath("/lib/modules", "ro"))
	c.Privileged = true
	return Component{Container: c, Files: files, Leaves: []pki.Leaf{leaf}}, nil
}

// KubeProxyCleanup deletes the rules that a kube-proxy has made.
func KubeProxyCleanup(proxy machine.Container) machine.Container {
	return machine.Container{
		Name: "kube-proxy-cleanup", Image: proxy.Image, Entrypoint: proxy.Entrypoint, Args: []string{"--cleanup"},
		Binds: proxy.Binds, Privileged: true,
	}
}
