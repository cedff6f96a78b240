package services

import (
	"net/netip"
	"slices"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/pki"
)

const threeRoles = `
nodes:
- {address: 192.0.2.1, user: u, role: [etcd]}
- {address: 192.0.2.2, user: u, role: [etcd, controlplane], hostname_override: Main}
- {address: 192.0.2.3, user: u, role: [worker]}
`

// Indexes into threeRoles.
const (
	etcdOnly = iota
	mainNode
	workerOnly
)

// fakeKeys has text in place of keys, so that a test can see which file holds which.
func fakeKeys() pki.Bundle {
	authority := func(body, key string) pki.Authority {
		return pki.Authority{
			Signer: pki.Pair{Cert: "-----BEGIN CERTIFICATE-----\n" + body + "\n-----END CERTIFICATE-----\n", Key: key},
		}
	}
	etcd := authority("etcd", "ETCD CA KEY\n")
	return pki.Bundle{
		Kube: authority("kube", "KUBE CA KEY\n"), RequestHeader: authority("head", "HEADER CA KEY\n"), Etcd: &etcd,
		ServiceAccount: pki.Pair{Key: "TOKEN KEY\n"},
	}
}

func resolved(t testing.TB, text string) *config.Cluster {
	t.Helper()
	parsed, report := config.Parse([]byte(text))
	if err := report.Err("cluster.yml"); err != nil {
		t.Fatal(err)
	}
	c, err := parsed.Resolve(config.Pinned{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// inputFor describes a node of the cluster as an ordinary systemd host.
func inputFor(c *config.Cluster, index int) Input {
	in := Input{
		Cluster: c, Node: c.Nodes[index], Prefix: c.PrefixPath, Keys: fakeKeys(),
		Engine: machine.Engine{RootDir: "/var/lib/docker", CgroupDriver: "systemd", CgroupV2: true, AppArmor: true},
		System: machine.System{
			MachineID: "m", Systemd: true, SystemdResolved: true, CanLowerOOMScore: true, CanSizeConntrack: true,
			DockerSocketGID: 998, ContainerdPath: "/usr/bin/containerd",
		},
		Issuer: "rke", Audiences: "unknown", EtcdVersion: c.EtcdVersion(), AgentVersion: "v2.0.0",
	}
	for _, n := range c.Nodes {
		if n.IsEtcd() {
			in.EtcdServers = append(in.EtcdServers, ClientURL(n))
		}
		if n.IsControlPlane() {
			in.APIServers = append(in.APIServers, internalAddress(n))
		}
	}
	return in
}

// restricted turns the host into one like an unprivileged container: cgroup v1, and few rights.
func restricted(in Input) Input {
	in.Engine = machine.Engine{RootDir: "/data/docker", CgroupDriver: "cgroupfs", SELinux: true}
	in.System = machine.System{LegacyIptables: true, ContainerdPath: "/opt/bin/containerd"}
	return in
}

// withRegistries gives Docker every kind of registry setting.
func withRegistries(in Input) Input {
	in.Engine.Mirrors = []string{"https://mirror.example/", "http://plain.example:5000/hub/"}
	in.Engine.InsecureRegistries = []string{"127.0.0.0/8", "198.51.100.0/24", "plain.example:5000"}
	in.System.RegistryCerts = []string{
		"/etc/docker/certs.d/mirror.example/ca.crt", "/etc/docker/certs.d/mtls.example:444/ca.crt",
		"/etc/docker/certs.d/mtls.example:444/me.cert", "/etc/docker/certs.d/mtls.example:444/me.key",
	}
	in.System.ProxyEnv = []string{"HTTPS_PROXY=http://u:proxy'secret@proxy.example:3128", "NO_PROXY=.example"}
	return in
}

func address(device, prefix string) machine.Address {
	return machine.Address{Interface: device, Prefix: netip.MustParsePrefix(prefix)}
}

func components(t testing.TB, in Input) map[string]Component {
	t.Helper()
	all, err := Components(in)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// changed names the components that differ between two inputs.
func changed(t *testing.T, before, after Input) []string {
	t.Helper()
	old, current := components(t, before), components(t, after)
	var names []string
	for _, name := range machine.Components() {
		if old[name].Digest() != current[name].Digest() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
