package hosts

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"rke/internal/pure/config"
)

const maxJumps = 8

// route is how to log in to one host: cluster.yml first, then ~/.ssh/config, then ssh's defaults.
type route struct {
	address, name    string // as the operator knows the host
	host, port, user string
	login            login
	pin              string   // the host's entry in Options.Pinned
	knownAs          string   // host:port to look up in known_hosts
	knownHosts       []string // files
	ignored          string   // what in ~/.ssh/config was passed over
	strict           bool     // ~/.ssh/config has StrictHostKeyChecking yes
	proxied          bool     // ssh may reach the host through a proxy
	via              *route
}

func (r *route) endpoint() string { return net.JoinHostPort(r.host, r.port) }

// id is equal for routes that can share a connection.
func (r *route) id() string {
	if r == nil {
		return ""
	}
	return r.via.id() + " " + r.user + "@" + r.endpoint()
}

func (r *route) ignoredNote() string {
	if r.ignored == "" {
		return ""
	}
	return fmt.Sprintf(" (rke does not follow %s in ~/.ssh/config: say it in cluster.yml or a plain Host block)",
		r.ignored)
}

// router turns nodes into routes.
type router struct {
	home, localUser string
	config          sshConfig
	bastion         config.Bastion
}

func (rt router) toNode(node config.Node) (*route, error) {
	b := rt.bastion
	if b.Address == "" {
		return rt.resolve(node, nil, 0)
	}
	bastion, err := rt.toJump(config.Node{Address: b.Address, Port: b.Port, User: b.User, SSHKey: b.SSHKey,
		SSHKeyPath: b.SSHKeyPath, SSHCert: b.SSHCert, SSHCertPath: b.SSHCertPath, SSHAgentAuth: b.SSHAgentAuth}, nil, 0)
	if err != nil {
		return nil, jumpHostError(node.Address, err)
	}
	return rt.resolve(node, bastion, 0)
}

// toJump pins by port too, since a gateway often forwards its other ports to nodes.
func (rt router) toJump(jump config.Node, via *route, depth int) (*route, error) {
	r, err := rt.resolve(jump, via, depth+1)
	if err == nil {
		r.pin = net.JoinHostPort(r.address, r.port)
	}
	return r, err
}

func (rt router) resolve(node config.Node, via *route, depth int) (*route, error) {
	alias := strings.Trim(node.Host(), "[]")
	settings, possible, ignored := rt.config.lookup(alias)
	r := &route{
		address: node.Address, name: node.Name(), pin: node.Address, ignored: ignored, via: via,
		strict: settings.strict() || possible.strict(), proxied: settings.proxied() || possible.proxied(),
		host: strings.NewReplacer("%h", alias, "%%", "%").Replace(cmp.Or(settings.get("hostname"), "%h")),
		port: cmp.Or(node.Port, settings.get("port"), "22"),
		user: cmp.Or(node.User, settings.get("user"), rt.localUser),
	}
	if _, err := strconv.ParseUint(r.port, 10, 16); err != nil {
		return nil, badSettings(r, fmt.Sprintf("%q is not a port", r.port))
	}
	r.login = login{key: source{path: expandHome(rt.home, node.SSHKeyPath), text: node.SSHKey},
		cert:     source{path: expandHome(rt.home, node.SSHCertPath), text: node.SSHCert},
		keyFiles: rt.paths(r, settings["identityfile"]), certFiles: rt.paths(r, settings["certificatefile"]),
		agent: node.SSHAgentAuth, identitiesOnly: strings.EqualFold(settings.get("identitiesonly"), "yes")}
	r.knownAs = strings.ToLower(r.endpoint())
	if name := settings.get("hostkeyalias"); name != "" {
		r.knownAs = net.JoinHostPort(name, "22")
	}
	if r.knownHosts = rt.paths(r, settings["userknownhostsfile"]); r.knownHosts == nil {
		r.knownHosts = []string{filepath.Join(rt.home, ".ssh", "known_hosts")}
	}
	r.knownHosts = append(r.knownHosts, "/etc/ssh/ssh_known_hosts")
	if via == nil && settings.names("proxyjump") {
		return r, rt.addJumps(r, settings.get("proxyjump"), depth)
	}
	return r, nil
}

func (rt router) addJumps(r *route, jumps string, depth int) error {
	if depth >= maxJumps {
		return badSettings(r, "ProxyJump goes round in a loop")
	}
	for hop := range strings.SplitSeq(jumps, ",") {
		u, err := url.Parse("ssh://" + strings.TrimPrefix(hop, "ssh://"))
		if err != nil || u.Hostname() == "" {
			return badSettings(r, fmt.Sprintf("ProxyJump %q is not [user@]host[:port]", hop))
		}
		if depth > 0 && u.Hostname() == r.address {
			r.proxied = false
			break // a wildcard block that covers its own jump host
		}
		jump := config.Node{Address: u.Hostname(), Port: u.Port(), User: u.User.Username()}
		if r.via, err = rt.toJump(jump, r.via, depth); err != nil {
			return jumpHostError(r.address, err)
		}
	}
	return nil
}

// paths expands ~ and ssh's tokens.
func (rt router) paths(r *route, words []string) (paths []string) {
	tokens := strings.NewReplacer("%%", "%", "%d", rt.home, "%u", rt.localUser,
		"%h", r.host, "%n", config.Node{Address: r.address}.Host(), "%p", r.port, "%r", r.user)
	for _, word := range words {
		paths = append(paths, tokens.Replace(expandHome(rt.home, word)))
	}
	return paths
}

func badSettings(r *route, detail string) error {
	return &Error{Address: r.address, Cause: BadSettings, Detail: detail,
		Remedy: "correct it in cluster.yml or ~/.ssh/config"}
}
