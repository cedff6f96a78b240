// Package rke1 has what only a takeover needs: reading a cluster that RKE1 made, and saying what will become of it.
package rke1

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/encryption"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
	"rke/services"
	"rke/templates"
)

// Learn completes the record of an RKE1 cluster from its hosts, which win where they differ from its state
// file. Resolve cluster.yml again afterwards. The error says that the cluster is too old to take over; it can
// still be looked at and removed.
func Learn(w *plan.World) (newKeys bool, err error) {
	r := w.Record
	if r.Keys, newKeys = keysOnHosts(w); newKeys {
		w.SetRecord(r, w.StateFile)
	}
	learnEtcd(w, &r)
	learnAPIServers(w, &r)
	learnPrefix(w, &r)
	r, err = CompleteRecord(r)
	w.SetRecord(r, w.StateFile)
	return newKeys, err
}

func learnEtcd(w *plan.World, r *record.Record) {
	votes := map[uint64]int{}
	for _, h := range w.Hosts {
		if wal, _, ok := h.WAL(); ok && h.Usable() && h.Node.IsEtcd() {
			if votes[wal.ClusterID]++; votes[wal.ClusterID] > votes[uint64(r.Etcd.ClusterID)] {
				r.Etcd.Stage, r.Etcd.ClusterID = record.Formed, record.ID(wal.ClusterID)
			}
		}
	}
	if oldest, _, ok := w.Versions(machine.Etcd); ok {
		r.EtcdVersion = oldest.String()
	}
}

// apiSettings are what tokens and stored Secrets depend on.
type apiSettings struct{ issuer, audiences, encryption, tokenKey string }

func apiSettingsOn(h *plan.Host) apiSettings {
	flag := func(name string) string { return h.Flag(machine.APIServer, name) }
	fileOf := func(name string) string {
		return string(h.Disk.Files[strings.TrimPrefix(flag(name), machine.ConfigDir+"/")].Content)
	}
	settings := apiSettings{
		issuer: flag("service-account-issuer"), audiences: flag("api-audiences"),
		tokenKey: strings.TrimSpace(fileOf("service-account-signing-key-file")),
	}
	// A file elsewhere is the user's own, and reaches the server through extra_args.
	if flag("encryption-provider-config") == machine.ConfigDir+"/"+services.EncryptionFile {
		settings.encryption = fileOf("encryption-provider-config")
	}
	return settings
}

func apiServers(w *plan.World) []*plan.Host {
	return slices.DeleteFunc(w.Wanted(plan.AnyNode), func(h *plan.Host) bool {
		return !h.Usable() || !h.FromRKE1(machine.APIServer)
	})
}

func learnAPIServers(w *plan.World, r *record.Record) {
	if _, newest, ok := w.Versions(machine.APIServer); ok {
		r.Pinned.KubernetesVersion = newest.String()
	}
	// Servers that differ stop the takeover, so any one will do.
	for _, h := range apiServers(w) {
		running := apiSettingsOn(h)
		r.Issuer, r.Audiences = cmp.Or(running.issuer, r.Issuer), running.audiences
		r.Encryption.Config = running.encryption
	}
}

// disagreements names what RKE1's API servers do not share. Choosing one side would lose the other's tokens or Secrets.
func disagreements(w *plan.World) []string {
	var problems []string
	servers := apiServers(w)
	for i := 1; i < len(servers); i++ {
		a, b := apiSettingsOn(servers[i-1]), apiSettingsOn(servers[i])
		what := ""
		switch {
		case a.encryption != b.encryption && !encryption.Same(a.encryption, b.encryption):
			what = "keys for secrets encryption"
		case a.tokenKey != b.tokenKey:
			what = "service-account keys"
		case a.issuer != b.issuer || a.audiences != b.audiences:
			what = "issuers or audiences of tokens"
		default:
			continue
		}
		problems = append(problems, fmt.Sprintf("the API servers on %s and %s have different %s. "+
			"Make them agree first, by hand or by finishing RKE1's last `rke up`",
			servers[i-1].Label(), servers[i].Label(), what))
	}
	return problems
}

// learnPrefix takes a prefix that all hosts share, unless their system alone explains it.
func learnPrefix(w *plan.World, r *record.Record) {
	prefixes := map[string]bool{}
	for _, h := range w.Hosts {
		if prefix, ok := services.PrefixOf(h.Instances); ok && h.Usable() {
			if prefix == services.DefaultPrefix(h.Engine) && prefix != w.Config.PrefixPath {
				prefix = "/"
			}
			prefixes[prefix] = true
		}
	}
	if shared := slices.Collect(maps.Keys(prefixes)); len(shared) == 1 {
		r.Pinned.PrefixPath = shared[0]
	}
}

// CompleteRecord adds what we need to run a cluster that RKE1's state describes.
func CompleteRecord(r record.Record) (record.Record, error) {
	old := *r.Config
	old.KubernetesVersion, old.PrefixPath = r.Pinned.KubernetesVersion, r.Pinned.PrefixPath
	resolved, err := old.WithPinned(r.Pinned)
	if err != nil {
		return r, err
	}
	r.Pinned = resolved.Pinned()
	r.Takeover.Kept = keptAddons(resolved)
	if r.Etcd.Stage == record.None {
		r.Takeover = record.Takeover{Kept: map[string]string{}} // RKE1 made keys and nothing else
	}
	// Its containers are replaced anyway, so etcd goes straight to the newest patch of its minor.
	if v, err := config.ParseVersion(r.EtcdVersion); err == nil {
		if next := config.NextEtcd(v, config.EtcdFor(resolved.Version())); next.Minor == v.Minor {
			r.EtcdVersion = next.String()
		}
	}
	return r, nil
}

// keysOnHosts returns the keys of a control plane host, if they are this cluster's and differ from the record's.
func keysOnHosts(w *plan.World) (pki.Bundle, bool) {
	recorded := w.Record.Keys
	for _, h := range w.Wanted(config.Node.IsControlPlane) {
		pairs := h.KeyPairs()
		if ca := pairs[pki.KubeCAName]; ca.Key == "" || recorded.Custom() {
			continue
		}
		keys, err := pki.FromPairs(pairs)
		if err != nil {
			continue
		}
		sameID, sameCA := keys.ID() == recorded.ID(), recorded.Trusts(keys.Kube.Signer.Cert)
		if sameID && sameCA {
			break
		}
		if sameID || sameCA {
			return keys, true
		}
	}
	return recorded, false
}

// keptAddons fingerprints the add-ons of an RKE1 cluster that go on running as they are.
func keptAddons(c *config.Cluster) map[string]string {
	kept := map[string]string{templates.Network: templates.Settings(c, templates.Network)}
	if c.Ingress.Provider == config.IngressNginx {
		kept[templates.Ingress] = templates.Settings(c, templates.Ingress)
	}
	if c.DNS.Provider == config.DNSKubeDNS {
		kept[templates.DNS] = templates.Settings(c, templates.DNS)
	}
	return kept
}
