package templates

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"rke/internal/pure/config"
)

const nginxProvider = "providers.kubernetesingressnginx."

// TraefikSettings are those of cluster.yml that only count beside what the cluster holds.
type TraefikSettings struct {
	config.Ingress
	ClusterDomain string
}

func traefik(m *manifest, c *config.Cluster) {
	m.load("traefik")
	ports := c.Ingress.Ports()
	options := map[string]string{
		"global.checknewversion":      "false",
		"global.sendanonymoususage":   "false",
		"log.level":                   "INFO",
		"log.nocolor":                 "true",
		"ping":                        "true",
		"entrypoints.traefik.address": ":" + strconv.Itoa(ports.Health),

		"entrypoints.web.address":        ":" + strconv.Itoa(ports.HTTP),
		"entrypoints.websecure.address":  ":" + strconv.Itoa(ports.HTTPS),
		"entrypoints.websecure.http.tls": "true",

		// Naming the class leaves Ingresses without one to the other provider alone.
		"providers.kubernetesingress.ingressclass": "traefik",
		nginxProvider + "watchingresswithoutclass": "true",
		nginxProvider + "httpentrypoint":           "web",
		nginxProvider + "httpsentrypoint":          "websecure",
		nginxProvider + "proxyreadtimeout":         "1800",
		nginxProvider + "proxysendtimeout":         "1800",
	}
	if c.Ingress.GatewayAPI {
		options["providers.kubernetesgateway"] = "true"
	}
	m.traefik = &TraefikSettings{Ingress: c.Ingress, ClusterDomain: c.Services.Kubelet.ClusterDomain}
	forEntryPoints(options, "asdefault", "true")
	forEntryPoints(options, "transport.respondingtimeouts.readtimeout", "30m")
	m.publishAddresses(c, options)
	m.translateOptions(c.Ingress.Options, options)
	m.traefikArgs(c.Ingress.ExtraArgs, options)
	classless, err := strconv.ParseBool(options[nginxProvider+"watchingresswithoutclass"])
	m.guardIngresses(c, IngressGuard{Classless: classless || err != nil})

	daemonSet := m.find("DaemonSet", "traefik")
	m.setUpdateStrategy(daemonSet, c.Ingress.UpdateStrategy)
	m.editPod(daemonSet, func(p *pod) {
		controller := p.container("traefik")
		controller.Image, controller.Args = c.Images().Traefik, flags(options)
		p.applyIngressSettings(controller, c.Ingress)
		if p.HostNetwork { // the host's low ports need a capability, which only root keeps
			p.SecurityContext = &corev1.PodSecurityContext{SeccompProfile: p.SecurityContext.SeccompProfile}
			controller.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_BIND_SERVICE"}
		}
	})
}

func forEntryPoints(options map[string]string, name, value string) {
	options["entrypoints.web."+name], options["entrypoints.websecure."+name] = value, value
}

// publishAddresses puts the workers' addresses into the status of every Ingress, which deployment tools wait for.
func (m *manifest) publishAddresses(c *config.Cluster, options map[string]string) {
	const most = 100
	addresses := []string{}
	for _, n := range workersOf(c) {
		selected := maps.Equal(merged(n.Labels, c.Ingress.NodeSelector), n.Labels) || len(c.Ingress.NodeSelector) == 0
		if address := cmp.Or(n.InternalAddress, n.Address); selected && isRoutable(address) {
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	denied := strings.Contains(c.Services.KubeAPI.ExtraArgs["enable-admission-plugins"], "DenyServiceExternalIPs")
	for name, flag := range map[string]string{
		"traefik-addresses":       "providers.kubernetesingress.ingressendpoint.publishedservice",
		"traefik-nginx-addresses": nginxProvider + "publishservice",
	} {
		if service := m.find("Service", name); denied {
			m.remove(service)
		} else {
			m.set(service, addresses[:min(most, len(addresses))], "spec", "externalIPs")
			options[flag] = "kube-system/" + name
		}
	}
}

// translateOptions carries over those keys of ingress-nginx's ConfigMap that Traefik has a setting for.
// Package config refuses the others, or warns of them.
func (m *manifest) translateOptions(nginx, options map[string]string) {
	trusted := escapeDollars(cmp.Or(nginx["proxy-real-ip-cidr"], "0.0.0.0/0,::/0"))
	for _, key := range slices.Sorted(maps.Keys(nginx)) {
		value, flag := nginx[key], nginxProvider+strings.ReplaceAll(key, "-", "")
		switch key {
		case "proxy-body-size", "client-body-buffer-size", "proxy-buffer-size":
			options[flag] = m.withoutUnit(key, value, map[string]uint64{"k": 1 << 10, "m": 1 << 20, "g": 1 << 30})
		case "proxy-connect-timeout", "proxy-read-timeout", "proxy-send-timeout":
			options[flag] = m.withoutUnit(key, value, map[string]uint64{"s": 1})
		case "allow-snippet-annotations":
			options[flag] = strconv.FormatBool(value == "true")
		case "use-forwarded-headers":
			if value == "true" {
				forEntryPoints(options, "forwardedheaders.trustedips", trusted)
				judgeForwardedClient(nginx, trusted, options)
			}
		case "use-proxy-protocol":
			if value == "true" {
				forEntryPoints(options, "proxyprotocol.trustedips", trusted)
			}
		}
	}
}

// judgeForwardedClient has allowlists go by X-Forwarded-For, as nginx does. Otherwise they would see the proxy,
// and a list that holds its address would admit everyone.
func judgeForwardedClient(nginx map[string]string, trusted string, options map[string]string) {
	const strategy = nginxProvider + "ipallowliststrategy."
	switch {
	case nginx["use-proxy-protocol"] == "true": // the connection already names the client
	case strings.Contains(trusted, "/0"):
		options[strategy+"depth"] = "1"
	default:
		options[strategy+"excludedips"] = trusted
	}
}

// withoutUnit turns nginx's "8m" into a plain number.
func (m *manifest) withoutUnit(key, text string, units map[string]uint64) string {
	digits, factor := strings.ToLower(text), uint64(1)
	if last := len(digits) - 1; last > 0 && units[digits[last:]] > 0 {
		digits, factor = digits[:last], units[digits[last:]]
	}
	number, err := strconv.ParseUint(digits, 10, 32)
	if err != nil {
		m.fail("ingress.options.%s is %q: give a whole number, with or without nginx's unit", key, text)
	}
	return strconv.FormatUint(number*factor, 10)
}

// traefikArgs leaves out the flags of ingress-nginx, with which Traefik would not start.
func (m *manifest) traefikArgs(extra, options map[string]string) {
	switches := []string{"accesslog", "api", "log", "metrics", "ping", "tracing"}
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		lower := strings.ToLower(name)
		switch {
		case strings.Contains(name, ".") || slices.Contains(switches, lower):
			options[lower] = extra[name]
		case name == "watch-ingress-without-class":
			options[nginxProvider+"watchingresswithoutclass"] = extra[name]
		case name == "default-backend-service":
			options[nginxProvider+"defaultbackendservice"] = extra[name]
		}
	}
}

func isRoutable(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.IsGlobalUnicast()
}
