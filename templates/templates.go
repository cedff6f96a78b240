// Package templates turns a resolved cluster.yml into the Kubernetes objects of each add-on. It does no I/O.
//
// The manifests are plain YAML. Settings go into the parsed objects, so a user's text is never read as YAML.
package templates

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"rke/internal/pure/config"
)

// The names of the add-ons.
const (
	RBAC          = "rbac"
	Network       = "network"
	DNS           = "dns"
	NodeLocal     = "nodelocal"
	Metrics       = "metrics"
	GatewayAPI    = "gateway-api"
	Ingress       = "ingress"
	ScrapeTargets = "scrape-targets"
	User          = "user"
)

type systemAddon struct {
	name   string
	render func(*manifest, Input)
	// enabled is nil for an add-on that is always there and has no pods.
	enabled func(*config.Cluster) bool
}

// systemAddons is in the order in which they are applied.
var systemAddons = []systemAddon{
	{RBAC, rbac, nil},
	{Network, network, func(c *config.Cluster) bool { return c.Network.Plugin != config.PluginNone }},
	{DNS, dns, func(c *config.Cluster) bool { return c.DNS.Provider != config.ProviderNone }},
	{NodeLocal, nodeLocal, func(c *config.Cluster) bool { return c.DNS.RunsCache() }},
	{Metrics, metrics, func(c *config.Cluster) bool { return c.Monitoring.Provider != config.ProviderNone }},
	{GatewayAPI, gatewayAPI, func(c *config.Cluster) bool { return c.Ingress.GatewayAPI }},
	{Ingress, ingress, func(c *config.Cluster) bool { return c.Ingress.Provider != config.ProviderNone }},
	{ScrapeTargets, scrapeTargets, func(c *config.Cluster) bool { return c.ExposeMetrics }},
}

// Names lists every add-on in the order in which they are applied, the user's last.
func Names() (names []string) {
	for _, addon := range systemAddons {
		names = append(names, addon.name)
	}
	return append(names, User)
}

// RunsPods reports whether a resolved cluster has a system add-on of this name, and that has pods.
func RunsPods(c *config.Cluster, name string) bool {
	return slices.ContainsFunc(systemAddons, func(addon systemAddon) bool {
		return addon.name == name && addon.enabled != nil && addon.enabled(c)
	})
}

// Addon is a set of objects that are applied together. One that is off has none.
type Addon struct {
	Name    string
	Objects []*unstructured.Unstructured
	User    bool // from `addons` and `addons_include`
	Kept    bool // RKE1's, to be left as it is

	// Guard is set where Traefik is the ingress.
	Guard *IngressGuard
	// Traefik is set there too.
	Traefik *TraefikSettings
	// Settings is a digest of what cluster.yml says about a system add-on.
	Settings string
	// Overrides has, by their index in Objects, the user's objects that are merged into a system add-on's.
	Overrides map[int]*unstructured.Unstructured
	// BuiltIn has the objects of all system add-ons, which the user's add-on must never delete.
	BuiltIn []*unstructured.Unstructured
}

// Facts are what the add-ons depend on besides cluster.yml.
type Facts struct {
	SharedNodeIdentity  bool            // some kubelet still logs in as RKE1's system:node
	KubeletServingCerts bool            // every kubelet serves a certificate from the cluster's CA
	WorkerCores         int             // of all workers together; 0 if unknown
	Keep                map[string]bool // by add-on name
}

// Input is all that rendering reads.
type Input struct {
	Cluster *config.Cluster // resolved
	Facts
	Downloads map[string][]byte // by add-on name: the content of its Pins, as one manifest
}

// Render returns the system add-ons, in order.
func Render(in Input) ([]Addon, error) {
	var addons []Addon
	for _, each := range systemAddons {
		var m manifest
		if !in.Keep[each.name] && (each.enabled == nil || each.enabled(in.Cluster)) {
			each.render(&m, in)
		}
		if m.err != nil {
			return nil, m.err
		}
		addons = append(addons, Addon{
			Name: each.name, Objects: m.objects, Kept: in.Keep[each.name], Guard: m.guard, Traefik: m.traefik,
			Settings: settingsDigest(in.Cluster, each.name, m.objects),
		})
	}
	return addons, nil
}

// settingsDigest covers an add-on's own keys, and those that choose its images other than by version.
func settingsDigest(c *config.Cluster, name string, objects []*object) string {
	dns := []any{c.DNS, c.Services.Kubelet.ClusterDomain}
	keys := map[string]any{Network: c.Network, DNS: dns, NodeLocal: dns, Metrics: c.Monitoring, Ingress: c.Ingress}
	var pins map[string]string
	_ = convert(c.SystemImages, &pins) // they are all text
	sources := slices.Sorted(maps.Values(pins))
	for _, registry := range c.PrivateRegistries {
		sources = append(sources, registry.URL)
	}
	text := string(toJSON(objects))
	unused := func(source string) bool { return !strings.Contains(text, source) }
	return Digest([]any{keys[name], append([]string{}, slices.DeleteFunc(sources, unused)...)})
}

func rbac(m *manifest, in Input) {
	m.load("rbac")
	if in.SharedNodeIdentity {
		nodes := map[string]string{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": "system:nodes"}
		m.set(m.find("ClusterRoleBinding", "system:node"), []any{nodes}, "subjects")
	}
}

// Digest is a short hash of plain data.
func Digest(data any) string {
	text, err := json.Marshal(data)
	if err != nil {
		text = fmt.Append(nil, data) // such as NaN, which JSON cannot hold
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}
