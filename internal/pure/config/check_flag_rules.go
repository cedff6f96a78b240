package config

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// The checks in this file are of flags that exist, but do not go with each other or with the cluster that rke builds.

// exclusions lists, by service, a flag and then those that the program refuses beside it.
var exclusions = map[string][][]string{
	"kube-api": {
		{"authentication-config", "oidc-*"},
		{"authorization-config", "authorization-mode", "authorization-webhook-*"},
		{"service-account-signing-endpoint", "service-account-key-file", "service-account-signing-key-file"},
	},
	"kube-controller": {
		{"cluster-signing-cert-file", "cluster-signing-kube*", "cluster-signing-legacy-*"},
		{"cluster-signing-key-file", "cluster-signing-kube*", "cluster-signing-legacy-*"},
		{"node-cidr-mask-size", "node-cidr-mask-size-ipv*"},
	},
}

func (r *reader) checkFlagRules(at place, c *Cluster) {
	for _, key := range sortedKeys(c.Services.byKey()) {
		uses := flagsOf(at, c, key)
		for _, rule := range exclusions[key] {
			for _, other := range uses.named(rule[1:]...) {
				if isOn(uses.last(rule[0]).value) && (isOn(other.value) || key == "kube-api" && isAskedFor(other)) {
					r.fail(other.at,
						"the component refuses to start with both %s and %s; keep one", other.name, rule[0])
				}
			}
		}
		for _, use := range uses.named("help", "version") {
			if isOn(use.value) {
				r.fail(use.at, "makes the component print a text and exit; delete it")
			}
		}
		if cloud := uses.last("cloud-provider"); cloud.value != "" && cloud.value != "external" {
			r.fail(cloud.at, "Kubernetes has dropped its in-tree cloud providers; "+
				"use external, and install the cloud's controller manager")
		}
	}
	api := flagsOf(at, c, "kube-api")
	r.checkAPIAddress(api, c)
	r.checkAPIAccess(api)
	r.checkNodeNameFlag(flagsOf(at, c, "kubelet"), c)
}

// isOn reports whether a value asks for anything.
func isOn(value string) bool {
	on, err := strconv.ParseBool(value)
	return value != "" && (on || err != nil)
}

// isAskedFor reports whether the API server counts a flag as set whatever its value.
func isAskedFor(use flagUse) bool { return !strings.HasPrefix(use.name, "service-account-") }

// checkAPIAddress keeps the API server where rke, the components on its host and the other nodes look for it.
func (r *reader) checkAPIAddress(api flagUses, c *Cluster) {
	if port := api.last("secure-port"); port.name != "" && port.value != "6443" {
		r.fail(port.at, "rke and every node reach the API server on port 6443; delete this, "+
			"and give clients another port through a load balancer and api_endpoint")
	}
	bind := api.last("bind-address")
	if ip, _ := netip.ParseAddr(bind.value); bind.value == "" || ip.IsUnspecified() {
		return
	}
	proxied := slices.ContainsFunc(c.Nodes, func(n Node) bool { return !n.IsControlPlane() })
	r.failIf(proxied || bind.value != "127.0.0.1")(bind.at,
		"the API server must answer both on 127.0.0.1, for rke and the components beside it, and on its host's "+
			"address, for nodes and pods; delete this, and limit who may reach port 6443 with a firewall")
}

func (r *reader) checkAPIAccess(api flagUses) {
	if old := api.last("admission-control"); old.name != "" {
		r.fail(old.at, "the API server refuses it beside the enable-admission-plugins that rke sets; "+
			"write enable-admission-plugins")
	}
	disabled := map[string]bool{}
	for _, plugin := range api.named("disable-admission-plugins").items() {
		disabled[plugin.value] = true
	}
	for _, plugin := range api.named("enable-admission-plugins").items() {
		if disabled[plugin.value] {
			r.fail(plugin.at, "%s is also in disable-admission-plugins, and the API server refuses to start "+
				"with both; keep one", printable(plugin.value))
		}
	}
	issuer, client := api.last("oidc-issuer-url"), api.last("oidc-client-id")
	if (issuer.value == "") != (client.value == "") && api.last("authentication-config").value == "" {
		r.fail(api.named("oidc-issuer-url", "oidc-client-id")[0].at,
			"the API server needs both oidc-issuer-url and oidc-client-id, or neither")
	}
	if issuer.value != "" && !strings.HasPrefix(strings.ToLower(issuer.value), "https://") {
		r.fail(issuer.at, "the API server accepts only an issuer that begins with https://")
	}
}

func (r *reader) checkNodeNameFlag(kubelet flagUses, c *Cluster) {
	name := kubelet.last("hostname-override")
	differs := func(n Node) bool { return !strings.EqualFold(n.Name(), name.value) }
	if name.value != "" && slices.ContainsFunc(c.Nodes, differs) {
		r.fail(name.at, "would give every node this name; delete it, and set each node's hostname_override")
	}
}
