package services

import (
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/pki"
)

// The values of machine.FormLabel. Only the steady form restarts, and it cannot start on an
// empty disk, so a wiped host never founds a second cluster by itself.
const (
	FormFounder = "founder"
	FormJoiner  = "joiner"
	FormSteady  = "steady"
)

const (
	etcdDataDir = "/var/lib/rancher/etcd/"
	etcdCiphers = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384," +
		"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"
)

// EtcdMemberName is the name of a node's etcd member.
func EtcdMemberName(n config.Node) string { return "etcd-" + n.Name() }

// PeerURL is where other members reach a node's etcd.
func PeerURL(n config.Node) string { return "https://" + net.JoinHostPort(internalAddress(n), "2380") }

// ClientURL is where API servers reach a node's etcd.
func ClientURL(n config.Node) string {
	return "https://" + net.JoinHostPort(internalAddress(n), "2379")
}

// LocalClientURL is where a node's etcd is reached from that host itself, also behind NAT.
func LocalClientURL(n config.Node) string { return localURL("https", etcdListenAddress(n), "2379", "") }

// etcdListenAddress keeps etcd off the public interface of a node that has a separate internal IP address.
func etcdListenAddress(n config.Node) string {
	internal := internalAddress(n)
	if _, err := netip.ParseAddr(internal); err != nil || internal == n.Host() {
		return anyAddress
	}
	return internal
}

func singleMemberCluster(n config.Node) string { return EtcdMemberName(n) + "=" + PeerURL(n) }

func (n node) etcd() (Component, error) {
	settings := n.Cluster.Services.Etcd
	if err := checkEtcdIdentity(settings.Service); err != nil {
		return Component{}, err
	}
	if _, err := EtcdDirsFor(n.Cluster, n.Prefix); err != nil {
		return Component{}, blame(etcdKey(settings.Service, "data-dir", "wal-dir"), err)
	}

	files, leaf := fileSet{}, n.memberLeaf()
	ca, cert, key := files.trust(n.Keys, pki.EtcdCA), inContainer(leaf.CertFile()), inContainer(leaf.KeyFile())
	f := flags{
		"name":                        EtcdMemberName(n.Node),
		"initial-cluster":             singleMemberCluster(n.Node),
		"initial-cluster-state":       "existing",
		"initial-advertise-peer-urls": PeerURL(n.Node),
		"advertise-client-urls":       ClientURL(n.Node),
		"listen-client-urls":          n.etcdListenURLs("2379"),
		"listen-peer-urls":            n.etcdListenURLs("2380"),
		"cipher-suites":               etcdCiphers,
	}
	for _, side := range []string{"", "peer-"} {
		f[side+"client-cert-auth"], f[side+"trusted-ca-file"] = "true", ca
		f[side+"cert-file"], f[side+"key-file"] = cert, key
	}
	if n.Cluster.ExposeMetrics {
		f["listen-metrics-urls"] = "http://" + n.metricsAddress("2381")
	}
	if etcdSetting(settings.Service, "tls-min-version") == "TLS1.3" {
		delete(f, "cipher-suites")
	}
	election := config.EtcdElectionFor(etcdSetting(settings.Service, "heartbeat-interval"))
	if election != "" && etcdSetting(settings.Service, "election-timeout") == "" {
		f["election-timeout"] = election
	}

	c := etcdContainer(settings.Service, n.Prefix, f)
	c.Image = n.Cluster.EtcdImage(n.EtcdVersion)
	c.Labels = map[string]string{machine.VersionLabel: n.EtcdVersion.String(), machine.FormLabel: FormSteady}
	c.Env = append([]string{
		"ETCDCTL_CACERT=" + ca, "ETCDCTL_CERT=" + cert, "ETCDCTL_KEY=" + key,
		"ETCDCTL_ENDPOINTS=" + LocalClientURL(n.Node),
	}, c.Env...)
	owner := etcdOwner(n.Cluster)
	if owner != (Owner{}) {
		c.User = fmt.Sprintf("%d:%d", owner.UID, owner.GID)
	}
	return Component{Container: c, Files: files, Leaves: []pki.Leaf{leaf}, LeafOwner: owner}, nil
}

func etcdOwner(c *config.Cluster) Owner {
	if etcd := c.Services.Etcd; etcd.UID != 0 && etcd.GID != 0 {
		return Owner{UID: etcd.UID, GID: etcd.GID}
	}
	return Owner{}
}

// etcdContainer adds the data directory and the user's settings to f. etcd exits when a variable repeats
// a flag, so a variable displaces a default, and is itself displaced by extra_args.
func etcdContainer(extra config.Service, prefix string, f flags) machine.Container {
	f["data-dir"] = etcdDataDir
	var env []string
	for _, entry := range extra.ExtraEnv {
		variable, value, _ := strings.Cut(entry, "=")
		if flag, ok := config.EtcdFlagOf(variable); ok {
			if _, repeated := extra.ExtraArgs[flag]; repeated || extra.Flag(flag) != "" || value == "" {
				continue
			}
			delete(f, flag)
		}
		env = append(env, entry)
	}
	binds := []string{onHost(prefix, "/var/lib/etcd") + ":" + etcdDataDir, configBind(prefix)}
	return machine.Container{
		Entrypoint: []string{"/usr/local/bin/etcd"},
		Args:       f.args(extra),
		Env:        env,
		Binds:      mergeBinds(binds, extra.ExtraBinds),
	}
}

func etcdVariable(flag string) string {
	return "ETCD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// etcdSetting is what the user sets a flag to, directly or through its variable.
func etcdSetting(extra config.Service, flag string) string {
	if value := extra.Flag(flag); value != "" {
		return value
	}
	return envValue(extra.ExtraEnv, etcdVariable(flag))
}

// checkEtcdIdentity refuses settings that would let a member found, or join, a cluster behind rke's back.
func checkEtcdIdentity(extra config.Service) error {
	for _, flag := range config.EtcdMembershipFlags() {
		if value := etcdSetting(extra, flag); value != "" && value != "false" {
			return fmt.Errorf("services.etcd sets --%s or %s, but rke manages etcd's membership itself: "+
				"remove that setting", flag, etcdVariable(flag))
		}
	}
	return nil
}

// Founder is the form of etcd that starts a new cluster of one.
func Founder(steady machine.Container, token string) machine.Container {
	return runOnce(steady, FormFounder, flags{"initial-cluster-state": "new", "initial-cluster-token": token})
}

// Joiner is the form of etcd that first starts a member which was added to initialCluster.
func Joiner(steady machine.Container, initialCluster string) machine.Container {
	return runOnce(steady, FormJoiner, flags{"initial-cluster": initialCluster})
}

func runOnce(c machine.Container, form string, changes flags) machine.Container {
	name := func(arg string) string {
		key, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		return key
	}
	kept := slices.DeleteFunc(slices.Clone(c.Args), func(arg string) bool {
		_, changed := changes[name(arg)]
		return changed
	})
	c.Args = append(kept, changes.args(config.Service{})...)
	slices.SortStableFunc(c.Args, func(a, b string) int { return strings.Compare(name(a), name(b)) })
	c.Labels = with(c.Labels, machine.FormLabel, form)
	c.RunOnce = true
	return c
}

// EtcdRestore is the one-shot container that turns a snapshot into the data of a new one-member cluster, in
// restore.tmp under the data directory; that must not exist yet. The Input must be one that Components accepts.
func EtcdRestore(in Input, snapshotHostPath, token string, bump int64, skipHash bool) machine.Container {
	f := flags{
		"data-dir":                    "/data/restore.tmp",
		"name":                        EtcdMemberName(in.Node),
		"initial-cluster":             singleMemberCluster(in.Node),
		"initial-cluster-token":       token,
		"initial-advertise-peer-urls": PeerURL(in.Node),
		"skip-hash-check":             strconv.FormatBool(skipHash),
	}
	if bump > 0 {
		f["bump-revision"], f["mark-compacted"] = strconv.FormatInt(bump, 10), "true"
	}
	command := []string{"snapshot", "restore", "/backup/" + path.Base(snapshotHostPath)}
	// On an error the source is empty, which Docker refuses.
	dirs, _ := EtcdDirsFor(in.Cluster, in.Prefix)
	return node{Input: in}.withDefaults("etcd-restore", machine.Container{
		Image:      in.Cluster.EtcdImage(in.EtcdVersion),
		Entrypoint: []string{"/usr/local/bin/etcdutl"},
		Args:       append(command, f.args(config.Service{})...),
		Binds:      []string{dirs.Data + ":/data", path.Dir(snapshotHostPath) + ":/backup:ro"},
		Labels:     map[string]string{machine.HelperLabel: "restore"},
		RunOnce:    true,
	})
}
