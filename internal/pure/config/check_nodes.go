package config

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

func (r *reader) checkNodes(root place, c *Cluster) {
	at := root.key("nodes")
	if len(c.Nodes) == 0 {
		r.fail(at, "no node is listed; add one with an address, a user and its roles. "+
			"To take a cluster away, leave its nodes in the file and run `rke remove`")
		return
	}
	before := len(r.errors.list)
	for i := range c.Nodes {
		r.checkNode(at.item(i), &c.Nodes[i])
	}
	r.checkDistinct(at, c.Nodes)
	r.faultyNodes = len(r.errors.list) > before
	r.checkRoleCounts(at, c, !r.faultyNodes)
	if !r.faultyNodes {
		checkLayout(at, c, r.warn)
	}
	c.Nodes = slices.DeleteFunc(c.Nodes, func(n Node) bool { return n.Address == "" })
}

func (r *reader) checkNode(at place, n *Node) {
	if at.value.rejected {
		return
	}
	r.checkHost(at.key("address"), &n.Address)
	r.checkHost(at.key("internal_address"), &n.InternalAddress)
	if n.Address == "" {
		r.fail(at.key("address"), "is missing; give the host's IP address or name")
	}
	r.checkLogin(at, &n.User, &n.Port)
	r.checkNodeName(at, n)
	r.checkRoles(at.key("role"), n)
	n.DockerSocket = strings.TrimPrefix(n.DockerSocket, "unix://")
	if n.DockerSocket != "" && (!path.IsAbs(n.DockerSocket) || hasControl(n.DockerSocket)) {
		r.fail(at.key("docker_socket"),
			"%s must be the absolute path of a Unix socket on the host", quote(n.DockerSocket))
	}
	r.checkLabels(at.key("labels"), n.Labels)
	r.checkTaints(at.key("taints"), n)
}

func (r *reader) checkLogin(at place, user, port *string) {
	*user, *port = strings.TrimSpace(*user), strings.TrimSpace(*port)
	if *user == "" {
		r.warn(at.key("user"), "is not set, so the login comes from ~/.ssh/config, or else is your own")
	} else if hasControl(*user) || strings.HasPrefix(*user, "-") || strings.ContainsAny(*user, "“”‘’") {
		r.fail(at.key("user"), "%s is not a login name", quote(*user))
	}
	if *port != "" && !isPort(*port) {
		r.fail(at.key("port"), "%s is not a port between 1 and 65535", quote(*port))
	}
}

func (r *reader) checkNodeName(at place, n *Node) {
	n.HostnameOverride = strings.TrimSpace(n.HostnameOverride)
	const rule = "letters, digits, - and ., beginning and ending with a letter or digit"
	switch name, valid := n.Name(), len(validation.IsDNS1123Subdomain(n.Name())) == 0; {
	case !valid && n.HostnameOverride != "":
		r.fail(at.key("hostname_override"), "%s is not a node name: use %s", quote(name), rule)
	case !valid && isHost(n.Address):
		r.fail(at.key("address"), "%s cannot also be the node's name; add a hostname_override of %s", quote(name), rule)
	case valid && len(name) > validation.LabelValueMaxLength:
		r.fail(at.key("hostname_override"), "the node's name %s is too long for its kubernetes.io/hostname label; "+
			"set one of at most 63 characters", quote(name))
	}
}

// checkRoles also reads `role: etcd, worker`, `Worker` and `control-plane`.
func (r *reader) checkRoles(at place, n *Node) {
	known := []string{RoleControlPlane, RoleEtcd, RoleWorker}
	var roles []string
	written := false
	for i, item := range n.Role {
		item = strings.ToLower(item)
		for _, spelling := range []string{"control-plane", "control_plane", "control plane"} {
			item = strings.ReplaceAll(item, spelling, RoleControlPlane)
		}
		for role := range strings.FieldsFuncSeq(item, func(c rune) bool { return c == ',' || unicode.IsSpace(c) }) {
			written = true
			r.checkChoice(at.item(i), &role, known...)
			if slices.Contains(known, role) && !slices.Contains(roles, role) {
				roles = append(roles, role)
			}
		}
	}
	if !written {
		r.fail(at, "is missing; give one or more of %s", strings.Join(known, ", "))
	}
	n.Role = roles
}

func (r *reader) checkTaints(at place, n *Node) {
	var kept []Taint
	seen := map[Taint]bool{}
	for i, t := range n.Taints {
		here := at.item(i)
		r.checkLabel(here, t.Key, t.Value)
		r.checkEffect(here.key("effect"), &t.Effect)
		switch identity := (Taint{Key: t.Key, Effect: t.Effect}); {
		case t.Effect == "":
			r.fail(here, "needs an effect: NoSchedule, PreferNoSchedule or NoExecute")
		case identity == Taint{Key: "node-role.kubernetes.io/controlplane", Effect: "NoSchedule"},
			identity == Taint{Key: "node-role.kubernetes.io/etcd", Effect: "NoExecute"}:
			r.warn(here, "is ignored: this taint follows the node's roles, and is set where the worker role is absent")
		case seen[identity]:
			r.warn(here, "is ignored: an earlier taint has the same key and effect")
		default:
			seen[identity] = true
			kept = append(kept, t)
		}
	}
	n.Taints = kept
}

func (r *reader) checkDistinct(at place, nodes []Node) {
	// Each has the line of the first node with a value.
	addresses, names := map[string]int{}, map[string]int{}
	for i, n := range nodes {
		address, name := addresses[hostKey(n.Address)], names[hostKey(n.Name())]
		remember := func(lines map[string]int, text string, first int) {
			if text != "" {
				lines[hostKey(text)] = cmp.Or(first, at.item(i).line)
			}
		}
		remember(addresses, n.Address, address)
		remember(names, n.Name(), name)
		switch {
		case address > 0:
			r.checkSharedAddress(at, nodes, i)
		case name > 0:
			r.fail(at.item(i).key("hostname_override"), "%s is also the name of the node on line %d; "+
				"names must differ by more than case", quote(n.Name()), name)
		}
	}
}

// checkLayout finds what keeps valid nodes from forming a cluster. Reading the file only warns of it,
// so that such hosts can still be looked at and removed.
func checkLayout(at place, c *Cluster, report reporter) {
	if len(c.Nodes) > 0 && !slices.ContainsFunc(c.Nodes, Node.IsControlPlane) {
		report(at, "no node has the controlplane role, so the cluster has no API server; give it to at least one")
	}
	first := map[string]Node{}
	for i, n := range c.Nodes {
		internal := cmp.Or(n.InternalAddress, n.Address)
		if other, taken := first[hostKey(internal)]; !taken {
			first[hostKey(internal)] = n
		} else if hostKey(other.Address) != hostKey(n.Address) {
			report(at.item(i).key("internal_address"), "%s is also the internal address of %s, "+
				"so traffic can reach only one of them; give each node its own", quote(internal), other.Name())
		}
	}
}

// hostKey is the same for all spellings of an address or a name.
func hostKey(text string) string {
	if ip, err := netip.ParseAddr(text); err == nil {
		text = ip.String()
	}
	return strings.ToLower(text)
}

// checkRoleCounts says nothing about a missing role unless the nodes are valid: it may only be misspelt.
func (r *reader) checkRoleCounts(at place, c *Cluster, nodesValid bool) {
	count := map[string]int{}
	for _, n := range c.Nodes {
		for _, role := range n.Role {
			count[role]++
		}
	}
	switch etcd := count[RoleEtcd]; {
	case etcd > 0 && c.ExternalEtcd():
		r.fail(at, "a node has the etcd role although services.etcd.external_urls is set; use one or the other")
	case etcd == 0 && !c.ExternalEtcd() && nodesValid:
		r.fail(at, "no node has the etcd role; give it to one, three or five, or set services.etcd.external_urls")
	case etcd > 0 && etcd%2 == 0:
		r.warn(at, "%d etcd nodes survive no more failures than %d; use an odd number", etcd, etcd-1)
	}
	if count[RoleWorker] == 0 && nodesValid {
		r.warn(at, "no node has the worker role, so DNS, ingress and your own pods have nowhere to run")
	}
}
