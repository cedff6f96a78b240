package config

import (
	"cmp"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The limits of `files`.
const (
	MaxHostFileSize = 1 << 20
	maxHostFiles    = 50
)

// File is a file that rke keeps on hosts. With neither roles nor nodes, every host gets it.
type File struct {
	Path    string   `yaml:"path" json:"path,omitempty"`
	Content string   `yaml:"content" json:"content,omitempty" rke:"secret"`
	Mode    string   `yaml:"mode" json:"mode,omitempty"`
	Roles   []string `yaml:"roles" json:"roles,omitempty"`
	Nodes   []string `yaml:"nodes" json:"nodes,omitempty"` // names or addresses
}

// GoesTo reports whether the node has one of the file's roles, or is one of its nodes.
func (f File) GoesTo(n Node) bool {
	hasRole := func(role string) bool { return slices.Contains(n.Role, role) }
	return len(f.Roles)+len(f.Nodes) == 0 || slices.ContainsFunc(f.Roles, hasRole) || slices.ContainsFunc(f.Nodes, n.is)
}

func (n Node) is(name string) bool {
	key := hostKey(name)
	return key == hostKey(n.Name()) || key == hostKey(n.Address) || key == hostKey(n.Host())
}

// Permissions are Mode, or else the owner's alone.
func (f File) Permissions() fs.FileMode {
	mode, _ := strconv.ParseUint(strings.TrimPrefix(cmp.Or(f.Mode, "600"), "0o"), 8, 32)
	return fs.FileMode(mode)
}

var (
	modeForm = regexp.MustCompile(`^((0o?)?[4-7][0-7][0-7])?$`)
	// fleetingPath does not outlast a boot.
	fleetingPath = regexp.MustCompile(`^/(proc|sys|dev|run|var/run|tmp)(/|$)`)
	// ownPath holds keys, state or data that rke looks after.
	ownPath = regexp.MustCompile(`/(etc/kubernetes(/rke|/ssl/(kube-|kubecfg-|encryption\.yaml).*)|` +
		`var/lib/(etcd|rke|kubelet/(pods|config\.json))|opt/rke/etcd-snapshots[^/]*)(/|$)`)
)

func (r *reader) checkFiles(at place, c *Cluster) {
	if len(c.Files) > maxHostFiles {
		r.fail(at, "%d files are more than the limit of %d", len(c.Files), maxHostFiles)
		return
	}
	for i := range c.Files {
		here, f := at.item(i), &c.Files[i]
		if here.value.rejected {
			continue
		}
		r.checkFilePath(here.key("path"), &f.Path)
		if f.Content == "" {
			r.fail(here.key("content"), "is missing; give the text itself, {%s: PATH} or {%s: NAME}", fromFile, fromEnv)
		} else if len(f.Content) > MaxHostFileSize {
			r.fail(here.key("content"), "is larger than the limit of %d MiB", MaxHostFileSize>>20)
		}
		if f.Mode = strings.TrimSpace(f.Mode); !modeForm.MatchString(f.Mode) {
			r.fail(here.key("mode"), "%s is not an octal mode such as 0644, which lets the owner read", quote(f.Mode))
		}
		r.checkRecipients(here, f, c.Nodes)
		for j, other := range c.Files[:i] {
			overlaps := strings.HasPrefix(f.Path+"/", other.Path+"/") || strings.HasPrefix(other.Path, f.Path+"/")
			getsBoth := func(n Node) bool { return f.GoesTo(n) && other.GoesTo(n) }
			if f.Path != "" && other.Path != "" && overlaps && slices.ContainsFunc(c.Nodes, getsBoth) {
				r.fail(here.key("path"), "clashes with the file on line %d, which the same node gets", at.item(j).line)
			}
		}
	}
}

func (r *reader) checkFilePath(at place, path *string) {
	isDirectory := strings.HasSuffix(*path, "/")
	switch r.checkHostPath(at, path); {
	case *path == "" || isDirectory:
		r.fail(at, "must be a file's whole path on the hosts, such as /etc/kubernetes/oidc-ca.pem")
	case fleetingPath.MatchString(*path):
		r.fail(at, "%s would be gone after a reboot; choose a path under /etc", quote(*path))
	case ownPath.MatchString(*path):
		r.fail(at, "%s is where rke keeps its own files; choose another name or directory", quote(*path))
	}
}

// checkRecipients refuses a slip that would send a file, which may be a secret, to every host.
func (r *reader) checkRecipients(at place, f *File, nodes []Node) {
	for _, e := range at.value.entries {
		switch {
		case !slices.Contains([]string{"path", "content", "mode", "roles", "nodes"}, e.key):
			r.fail(at.key(e.key), "is not one of path, content, mode, roles and nodes")
		case (e.key == "roles" || e.key == "nodes") && len(f.Roles)+len(f.Nodes) == 0:
			r.fail(at.key(e.key), "is empty; leave it out if every host is to get the file")
		}
	}
	if len(f.Roles) > 0 {
		holder := Node{Role: f.Roles}
		r.checkRoles(at.key("roles"), &holder)
		f.Roles = holder.Role
	}
	for i, name := range f.Nodes {
		if !r.faultyNodes && !slices.ContainsFunc(nodes, func(n Node) bool { return n.is(name) }) {
			r.fail(at.key("nodes").item(i), "%s is not the name or address of a node in this file", quote(name))
		}
	}
}
