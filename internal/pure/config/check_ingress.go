package config

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
)

func (r *reader) checkIngress(at place, in *Ingress) {
	r.checkChoice(at.key("provider"), &in.Provider, IngressTraefik, IngressNginx, ProviderNone)
	r.checkChoice(at.key("network_mode"), &in.NetworkMode, NetworkModeHostPort, NetworkModeHostNetwork, NetworkModeNone)
	r.checkChoice(at.key("dns_policy"), &in.DNSPolicy, "ClusterFirst", "ClusterFirstWithHostNet", "Default", "None")
	r.checkBetween(at.key("http_port"), in.HTTPPort, 1, math.MaxUint16)
	r.checkBetween(at.key("https_port"), in.HTTPSPort, 1, math.MaxUint16)
	if cmp.Or(in.HTTPPort, 80) == cmp.Or(in.HTTPSPort, 443) {
		r.fail(at.key("https_port"), "must differ from http_port")
	}
	checkFlagNames(r, at.key("extra_args"), in.ExtraArgs)
	r.checkObjectName(at.key("nginx_ingress_controller_priority_class_name"), in.PriorityClassName)
	r.checkScheduling(at, in.NodeSelector, in.Tolerations)
	r.checkUpdateStrategy(at, &in.UpdateStrategy, "OnDelete")

	if in.Provider == IngressNginx {
		r.warn(at.key("provider"), "ingress-nginx is retired and has had no security fix since March 2026; "+
			"traefik also serves Ingresses of class nginx")
	}
	r.checkNginxOnly(at, in)
}

// checkNginxOnly warns of the settings of ingress-nginx that Traefik has no counterpart of.
// Those that restrict access are left to checkIngressProvider.
func (r *reader) checkNginxOnly(at place, in *Ingress) {
	warn := func(at place) {
		switch in.Provider {
		case IngressTraefik:
			r.warn(at, "has no effect under Traefik; "+
				"use annotations on each Ingress, or Traefik's own flags in ingress.extra_args")
		case "":
			r.warn(at, "applies only to ingress-nginx; a new cluster gets Traefik unless ingress.provider is nginx")
		}
	}
	if in.Manifest != "" {
		warn(at.key("manifest"))
	}
	for _, name := range sortedKeys(in.Options) {
		if !TraefikTakesOption(name) && !RestrictsAccess(name, in.Options[name]) {
			warn(at.key("options").key(name))
		}
	}
	for _, name := range sortedKeys(in.ExtraArgs) {
		if !TraefikTakesFlag(name) && !restrictsAsFlag(name, in.ExtraArgs[name]) {
			warn(at.key("extra_args").key(name))
		}
	}
}

// What package templates passes on to Traefik, as it is or translated.
var (
	traefikOption = regexp.MustCompile(`^(proxy-(body|buffer)-size|client-body-buffer-size|` +
		`proxy-(connect|read|send)-timeout|allow-snippet-annotations|use-forwarded-headers|use-proxy-protocol|` +
		`proxy-real-ip-cidr)$`)
	traefikFlag = regexp.MustCompile(`(?i)\.|^(accesslog|api|log|metrics|ping|tracing|` +
		`watch-ingress-without-class|default-backend-service|(http|https|healthz)-port)$`)
)

// The settings of ingress-nginx that keep requests out, or may, and that Traefik would drop.
// enable-real-ip decides whose address an allowlist sees.
var (
	restrictingOption = regexp.MustCompile(`^((white|allow|deny)list-source-range|block-(cidrs|user-agents|referers)|` +
		`global-auth-url|enable-(modsecurity|owasp-modsecurity-crs|real-ip)|force-ssl-redirect|bind-address|` +
		`(main|http|server|location|modsecurity|global-auth)-snippet)$`)
	restrictingFlag = regexp.MustCompile(`^(watch-namespace(-selector)?|(ingress|controller)-class|` +
		`annotations-prefix|disable-(catch-all|svc-external-name))$`)
	// usualFlags are the values with which Traefik does the same as ingress-nginx.
	usualFlags = map[string]string{
		"ingress-class": "nginx", "controller-class": "k8s.io/ingress-nginx",
		"annotations-prefix": "nginx.ingress.kubernetes.io",
	}
)

// RestrictsAccess reports whether an entry of ingress-nginx's ConfigMap is such a setting.
func RestrictsAccess(name, value string) bool {
	return restrictingOption.MatchString(name) && value != "" && !isFalse(value)
}

func restrictsAsFlag(name, value string) bool {
	usual, hasUsual := usualFlags[name]
	return restrictingFlag.MatchString(name) && !isFalse(value) && (!hasUsual || value != usual)
}

func isFalse(text string) bool {
	on, err := strconv.ParseBool(text)
	return err == nil && !on
}

// checkIngressProvider takes what depends on which controller runs, and so a resolved Cluster.
func (r *reader) checkIngressProvider(at place, in Ingress) {
	if in.Provider == ProviderNone {
		return
	}
	r.checkIngressPorts(at.key("extra_args"), in)
	if in.Provider != IngressTraefik {
		return
	}
	const dropped = "can restrict access, and Traefik would ignore it and serve everyone; " +
		"write `provider: nginx` under ingress, or delete the key once the rule is enforced in another way"
	for _, name := range sortedKeys(in.Options) {
		if RestrictsAccess(name, in.Options[name]) {
			r.fail(at.key("options").key(name), dropped)
		}
	}
	for _, name := range sortedKeys(in.ExtraArgs) {
		if restrictsAsFlag(name, in.ExtraArgs[name]) {
			r.fail(at.key("extra_args").key(name), dropped)
		}
	}
}

func (r *reader) checkIngressPorts(at place, in Ingress) {
	for _, name := range sortedKeys(in.ExtraArgs) {
		value := in.ExtraArgs[name]
		noWebhook := name == "validating-webhook" && value == ""
		if new(IngressPorts).setBy(in.Provider, name) != nil && portOf(value) == 0 && !noWebhook {
			r.fail(at.key(name), "%s does not end in a port between 1 and 65535", quote(value))
		}
	}
	if p := in.Ports(); p.HTTP == p.HTTPS || p.Health == p.HTTP || p.Health == p.HTTPS {
		r.fail(at, "the controller needs three different ports, and has %d for HTTP, %d for HTTPS and %d for probes",
			p.HTTP, p.HTTPS, p.Health)
	}
}

func (r *reader) checkGatewayAPI(at place, c *Cluster) {
	const firstMinor = 31 // the definitions' rules call functions that came then
	switch {
	case !c.Ingress.GatewayAPI:
	case c.Ingress.Provider != IngressTraefik:
		r.fail(at, "needs `provider: traefik`, and the provider is %s", c.Ingress.Provider)
	case c.Version().Minor < firstMinor:
		r.fail(at, "needs Kubernetes 1.%d or later", firstMinor)
	}
}

// TraefikTakesOption reports whether Traefik follows a key of ingress.options.
func TraefikTakesOption(name string) bool { return traefikOption.MatchString(name) }

// TraefikTakesFlag reports the same of ingress.extra_args.
func TraefikTakesFlag(name string) bool { return traefikFlag.MatchString(name) }
