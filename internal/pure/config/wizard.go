package config

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// Empty gives a file to fill in by hand.
func Empty() []byte {
	return []byte(`# Fill in the blanks, then check the file with "rke validate". "rke schema" describes every key.
cluster_name: local
kubernetes_version: ` + DefaultKubernetes + `
ssh_key_path: ""
nodes:
  - address: ""
    user: ""
    role: [controlplane, etcd, worker]
`)
}

// Wizard asks RKE1's questions in RKE1's order, so that piped answers still fit, and gives a file
// that holds only what differs from the defaults. It asks again after an answer that cannot be used.
func Wizard(in io.Reader, out io.Writer) ([]byte, error) {
	w := wizard{in: bufio.NewScanner(in), out: out}
	var c Cluster
	c.SSHKeyPath = w.ask("SSH private key for all hosts (a path)", "", nil)
	for count := w.askCount(); len(c.Nodes) < count && w.err == nil; {
		c.Nodes = append(c.Nodes, w.askNode(c.Nodes))
	}
	w.ensureEtcd(c.Nodes)
	w.askSettings(&c)
	checkInclude := func(r *reader, s *string) { r.checkInclude(place{}, *s) }
	for question := "Add manifests from files or URLs"; w.confirm(question, false); question = "Add another" {
		c.AddonsInclude = append(c.AddonsInclude, w.ask("Path or URL of the manifest", "", checkInclude))
	}
	if w.err != nil {
		return nil, w.err
	}
	data, err := marshal(&c)
	if err != nil {
		return nil, err
	}
	_, report := Parse(data)
	return data, report.Err("the answers")
}

// wizard keeps its first error, after which every question gets its default.
type wizard struct {
	in  *bufio.Scanner
	out io.Writer
	err error
}

func (w *wizard) say(format string, args ...any) {
	if w.err == nil {
		_, w.err = fmt.Fprintf(w.out, format, args...)
	}
}

func (w *wizard) line() string {
	if w.err == nil && !w.in.Scan() {
		w.err = cmp.Or(w.in.Err(), errors.New("the input ended before the last question; no file was written"))
	}
	return strings.TrimSpace(strings.TrimPrefix(w.in.Text(), "\uFEFF"))
}

func (w *wizard) ask(question, fallback string, check func(*reader, *string)) string {
	for {
		w.say("[+] %s [%s]: ", question, cmp.Or(fallback, "none"))
		answer := cmp.Or(w.line(), fallback)
		if w.err != nil {
			return fallback
		}
		var r reader
		if check != nil {
			check(&r, &answer)
		}
		if len(r.errors.list) == 0 {
			return answer
		}
		w.say("[-] %s\n", r.errors.list[0].Message)
	}
}

// askChange gives "" for the default, which then stays out of the file.
func (w *wizard) askChange(question, fallback string, check func(*reader, *string)) string {
	if answer := w.ask(question, fallback, check); answer != fallback {
		return answer
	}
	return ""
}

func must(valid func(string) bool, complaint string) func(*reader, *string) {
	return func(r *reader, answer *string) {
		if !valid(*answer) {
			r.fail(place{}, "%s", complaint)
		}
	}
}

func checkedBy(check func(*reader, place, *string)) func(*reader, *string) {
	return func(r *reader, answer *string) { check(r, place{}, answer) }
}

func oneOf(choices ...string) func(*reader, *string) {
	return func(r *reader, answer *string) { r.checkChoice(place{}, answer, choices...) }
}

func (w *wizard) confirm(question string, fallback bool) bool {
	isBool := func(s string) bool { _, ok := parseBool(s); return ok }
	offered := "n"
	if fallback {
		offered = "y"
	}
	yes, _ := parseBool(w.ask(question+" (y/n)", offered, must(isBool, "answer y or n")))
	return yes
}

func (w *wizard) askCount() (count int) {
	w.ask("Number of hosts", "1", must(func(s string) bool {
		n, err := strconv.Atoi(s)
		count = n
		return err == nil && n >= 1 && n <= MaxNodes
	}, fmt.Sprintf("give a number from 1 to %d", MaxNodes)))
	return count
}

func (w *wizard) askNode(others []Node) Node {
	var n Node
	n.Address = w.ask(fmt.Sprintf("SSH address of host %d", len(others)+1), "", func(r *reader, s *string) {
		r.checkHost(place{}, s)
		if *s == "" || slices.ContainsFunc(others, func(o Node) bool { return strings.EqualFold(o.Address, *s) }) {
			r.fail(place{}, "give an IP address or a name that no other host has")
		}
	})
	n.Port = w.askChange("SSH port of "+n.Address, "22", must(isPort, "give a port from 1 to 65535"))
	if n.SSHKeyPath = w.ask("SSH private key of "+n.Address+" (a path)", "", nil); n.SSHKeyPath == "" {
		n.SSHKey = w.askKeyText(n.Address)
	}
	n.User = w.ask("SSH user of "+n.Address, "ubuntu", func(r *reader, s *string) {
		r.checkLogin(place{}, s, new(string))
	})
	n.Role = w.askRoles(n.Address)
	n.HostnameOverride = w.ask("Node name of "+n.Address+", if not its address", "", func(r *reader, s *string) {
		named := Node{Address: n.Address, HostnameOverride: *s}
		r.checkNodeName(place{}, &named)
		if slices.ContainsFunc(others, func(o Node) bool { return o.Name() == named.Name() }) {
			r.fail(place{}, "another host has that name")
		}
	})
	n.InternalAddress = w.ask("Internal address of "+n.Address, "", checkedBy((*reader).checkHost))
	n.DockerSocket = w.askChange("Docker socket of "+n.Address, defaultDockerSocket, checkedBy((*reader).checkHostPath))
	return n
}

func (w *wizard) askKeyText(address string) string {
	isKey := func(s string) bool { return s == "" || strings.HasPrefix(s, "-----BEGIN ") }
	line := w.ask("SSH private key of "+address+" (its text; none uses the key for all hosts)", "",
		must(isKey, "paste the whole key, or leave it blank"))
	if line == "" {
		return ""
	}
	lines := []string{line}
	for !strings.Contains(line, "-----END ") && w.err == nil {
		line = w.line()
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n") + "\n"
}

func (w *wizard) askRoles(address string) []string {
	for {
		var roles []string
		for _, role := range []string{RoleControlPlane, RoleWorker, RoleEtcd} {
			if w.confirm("Does "+address+" have the "+role+" role", role == RoleControlPlane) {
				roles = append(roles, role)
			}
		}
		if len(roles) > 0 {
			return roles
		}
		w.say("[-] a host needs at least one role\n")
	}
}

// ensureEtcd makes up for RKE1's default answer, which leaves a cluster without etcd.
func (w *wizard) ensureEtcd(nodes []Node) {
	if slices.ContainsFunc(nodes, Node.IsEtcd) {
		return
	}
	for i := range nodes {
		if nodes[i].IsControlPlane() {
			nodes[i].Role = append(nodes[i].Role, RoleEtcd)
			w.say("[-] no host was given the etcd role, so %s gets it\n", nodes[i].Address)
		}
	}
}

func (w *wizard) askSettings(c *Cluster) {
	plugins := keyChoices()["network.plugin"]
	c.Network.Plugin = w.askChange("Network plugin ("+strings.Join(plugins, ", ")+")", PluginDefault, oneOf(plugins...))
	c.Authentication.Strategy = w.askChange("Authentication strategy", "x509", oneOf("x509", "x509|webhook"))
	c.Authorization.Mode = w.askChange("Authorization mode (rbac, none)", AuthorizationRBAC,
		oneOf(AuthorizationRBAC, AuthorizationNone))
	c.KubernetesVersion = w.ask("Kubernetes version", DefaultKubernetes, func(r *reader, s *string) {
		if v, ok := TagVersion(*s); ok { // RKE1 asked for a hyperkube image here
			*s = v.String()
		}
		r.checkVersion(place{}, &Cluster{KubernetesVersion: *s})
	})
	s := &c.Services
	s.Kubelet.ClusterDomain = w.askChange("Cluster domain", defaultClusterDomain,
		must(isHostName, "give a domain name"))
	isRange := must(func(s string) bool { return dnsAddressIn(s) != "" }, "give a range such as 10.50.0.0/16")
	s.KubeAPI.ServiceClusterIPRange = w.askChange("Service address range", defaultServiceCIDR, isRange)
	s.KubeController.ClusterCIDR = w.askChange("Pod address range", defaultClusterCIDR, isRange)
	dns := dnsAddressIn(cmp.Or(s.KubeAPI.ServiceClusterIPRange, defaultServiceCIDR))
	s.Kubelet.ClusterDNSServer = w.askChange("Cluster DNS address", dns, must(isIP, "give an IP address"))
}

// marshal writes the keys of c that are set.
func marshal(c *Cluster) ([]byte, error) {
	var document yaml.Node
	if err := document.Encode(c); err != nil {
		return nil, err
	}
	dropBlanks(&document)
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&document), encoder.Close())
	return text.Bytes(), err
}

// dropBlanks removes from n all that isBlank, innermost first.
func dropBlanks(n *yaml.Node) {
	for _, child := range n.Content {
		dropBlanks(child)
	}
	if n.Kind != yaml.MappingNode {
		n.Content = slices.DeleteFunc(n.Content, isBlank)
		return
	}
	var kept []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].Value == "role" {
			pair[1].Style = yaml.FlowStyle
		}
		if !isBlank(pair[1]) {
			kept = append(kept, pair...)
		}
	}
	n.Content = kept
}

func isBlank(n *yaml.Node) bool {
	if n.Kind == yaml.MappingNode || n.Kind == yaml.SequenceNode {
		return len(n.Content) == 0
	}
	return n.Value == "" || n.ShortTag() != "!!str" && slices.Contains([]string{"0", "false", "null"}, n.Value)
}
