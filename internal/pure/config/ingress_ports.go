package config

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// IngressPorts are those on which the ingress controller itself listens. Only ingress-nginx has a webhook.
type IngressPorts struct{ HTTP, HTTPS, Health, Webhook int }

// Ports follows extra_args.
func (in Ingress) Ports() IngressPorts {
	ports := IngressPorts{HTTP: 80, HTTPS: 443, Health: 10254}
	for _, forTraefik := range []bool{false, true} { // its own flag wins over that of ingress-nginx
		for _, name := range slices.Sorted(maps.Keys(in.ExtraArgs)) {
			if port := ports.setBy(in.Provider, name); port != nil && strings.Contains(name, ".") == forTraefik {
				*port = cmp.Or(portOf(in.ExtraArgs[name]), *port)
			}
		}
	}
	// 8443 is also the usual choice for https-port.
	for free := 8443; ports.Webhook == 0 && in.Provider == IngressNginx; free++ {
		if !slices.Contains([]int{ports.HTTP, ports.HTTPS, ports.Health}, free) {
			ports.Webhook = free
		}
	}
	return ports
}

// HostPorts are the workers' ports for HTTP and HTTPS, if the controller takes any.
func (in Ingress) HostPorts() []int {
	switch {
	case in.Provider == ProviderNone || in.NetworkMode == NetworkModeNone:
		return nil
	case in.NetworkMode == NetworkModeHostNetwork:
		return []int{in.Ports().HTTP, in.Ports().HTTPS}
	}
	return []int{in.HTTPPort, in.HTTPSPort}
}

// setBy gives the port that a flag moves, or nil.
func (p *IngressPorts) setBy(provider, flag string) *int {
	byFlag := map[string]*int{"http-port": &p.HTTP, "https-port": &p.HTTPS, "healthz-port": &p.Health}
	switch {
	case provider == IngressNginx && flag == "validating-webhook":
		return &p.Webhook
	case provider == IngressTraefik && byFlag[flag] == nil:
		return map[string]*int{
			"entrypoints.web.address": &p.HTTP, "entrypoints.websecure.address": &p.HTTPS,
			"entrypoints.traefik.address": &p.Health,
		}[strings.ToLower(flag)]
	}
	return byFlag[flag]
}

// portOf reads 8080, :8080 and [::]:8080/tcp, and gives 0 for what is no port.
func portOf(address string) int {
	text := strings.TrimSuffix(address[strings.LastIndex(address, ":")+1:], "/tcp")
	if port, _ := strconv.Atoi(text); isPort(text) {
		return port
	}
	return 0
}
