package services

import (
	"encoding/base64"
	"encoding/json"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"rke/internal/pure/config"
)

const (
	dockerHub       = "docker.io"
	dockerHubServer = "registry-1.docker.io"
	dockerCertsDir  = "/etc/docker/certs.d"
)

var registryName = regexp.MustCompile(`^[A-Za-z0-9\[][A-Za-z0-9_.:\[\]-]*$`)

// canonicalRegistry gives Docker Hub one name.
func canonicalRegistry(host string) string {
	if host == "" || host == "index.docker.io" || host == dockerHubServer {
		return dockerHub
	}
	return host
}

// serverOf is the host that serves a registry.
func serverOf(registry string) string {
	if registry == dockerHub {
		return dockerHubServer
	}
	return registry
}

// LoginFor picks the login of an image's registry. Both results are empty if there is none.
func LoginFor(c *config.Cluster, image string) (user, password string) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return "", ""
	}
	login := bestLogin(c, reference.Domain(named), reference.Path(named))
	return login.User, login.Password
}

// serverOfImage is the host that containerd pulls an image from.
func serverOfImage(image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return ""
	}
	return serverOf(canonicalRegistry(reference.Domain(named)))
}

// bestLogin chooses among a host's logins: the longest path that fits, then none, then the last.
func bestLogin(c *config.Cluster, host, name string) (login config.PrivateRegistry) {
	best := 0
	for _, registry := range c.PrivateRegistries {
		if registry.User == "" || canonicalRegistry(registry.Host()) != canonicalRegistry(host) {
			continue
		}
		fit := 0
		if folder := strings.TrimPrefix(registry.URL, registry.Host()) + "/"; strings.HasPrefix("/"+name, folder) {
			fit = len(folder)
		}
		if fit >= best {
			login, best = registry, fit
		}
	}
	return login
}

// podLogins is the kubelet's config.json, or empty if no registry has a login.
func podLogins(c *config.Cluster) (string, error) {
	auths := object{}
	for _, registry := range c.PrivateRegistries {
		if registry.User == "" {
			continue
		}
		key := canonicalRegistry(registry.Host())
		// One login serves the whole host, and any other only its own path.
		if general := bestLogin(c, key, ""); general.URL != registry.URL && registry.URL != registry.Host() {
			key += strings.TrimPrefix(registry.URL, registry.Host())
		} else if key == dockerHub {
			key = "https://index.docker.io/v1/"
		}
		auths[key] = object{"auth": base64.StdEncoding.EncodeToString([]byte(registry.User + ":" + registry.Password))}
	}
	if len(auths) == 0 {
		return "", nil
	}
	text, err := json.MarshalIndent(object{"auths": auths}, "", "  ")
	return string(text) + "\n", err
}

// registryHosts gives a hosts.toml for each registry that Docker has special settings for.
func (n node) registryHosts() map[string]string {
	names := slices.Clone(n.Engine.InsecureRegistries)
	for _, file := range n.System.RegistryCerts {
		names = append(names, path.Base(path.Dir(file)))
	}
	// containerd knows no insecure networks, so those are applied to the registries that cluster.yml names.
	for _, registry := range n.Cluster.PrivateRegistries {
		if n.insecure(registry.Host()) {
			names = append(names, registry.Host())
		}
	}
	if len(n.Engine.Mirrors) > 0 {
		names = append(names, dockerHub)
	}
	files := map[string]string{}
	for _, name := range names {
		if registryName.MatchString(name) {
			files[canonicalRegistry(name)] = n.hostsTOML(canonicalRegistry(name))
		}
	}
	return files
}

// hostsTOML lists a registry's addresses in the order that Docker tries them; containerd tries "server" last.
func (n node) hostsTOML(name string) string {
	var doc toml
	server := serverOf(name)
	scheme := "https://"
	if n.insecure(server) {
		scheme = "http://"
	}
	doc.table("", append([]any{"server", scheme + server}, n.tlsSettings(server)...)...)
	seen := map[string]bool{"https://" + server: true}
	for _, mirror := range n.Engine.Mirrors {
		mirror = strings.TrimSuffix(mirror, "/")
		if u, err := url.Parse(mirror); err == nil && name == dockerHub && !seen[mirror] {
			seen[mirror] = true
			capabilities := []any{"capabilities", []string{"pull", "resolve"}}
			doc.table("host."+tomlValue(mirror), append(capabilities, n.tlsSettings(u.Host)...)...)
		}
	}
	doc.table("host."+tomlValue("https://"+server), n.tlsSettings(server)...)
	return doc.String()
}

// tlsSettings gives, as keys and values, what Docker would use to connect to a host.
func (n node) tlsSettings(host string) []any {
	var settings []any
	var cas []string
	var clients [][]string
	for _, file := range slices.Sorted(slices.Values(n.System.RegistryCerts)) {
		if !path.IsAbs(file) {
			file = path.Join(dockerCertsDir, file)
		}
		if path.Base(path.Dir(file)) != host {
			continue
		}
		switch path.Ext(file) {
		case ".crt":
			cas = append(cas, file)
		case ".cert":
			clients = append(clients, []string{file, strings.TrimSuffix(file, ".cert") + ".key"})
		}
	}
	if len(cas) > 0 {
		settings = append(settings, "ca", cas)
	}
	if len(clients) > 0 {
		settings = append(settings, "client", clients)
	}
	if n.insecure(host) {
		settings = append(settings, "skip_verify", true)
	}
	return settings
}

// insecure reports whether Docker accepts any certificate, or plain HTTP, from host[:port].
func (n node) insecure(host string) bool {
	ip, _ := netip.ParseAddr((&url.URL{Host: host}).Hostname()) // the zero address is in no network
	return slices.ContainsFunc(n.Engine.InsecureRegistries, func(entry string) bool {
		network, err := netip.ParsePrefix(entry)
		return entry == host || err == nil && network.Contains(ip)
	})
}
