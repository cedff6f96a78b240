package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Ignored is what a file holds under keys that mean nothing. It tells a mistyped key from a stray one.
type Ignored struct {
	Keys []UnknownKey
	// Written has the path of every setting that the file does set.
	Written map[string]bool
	// Replaced has the addresses of nodes that a repeated key took the place of, with that key's line.
	Replaced map[string]int
}

// UnknownKey is a key that is ignored, with all that it holds.
type UnknownKey struct {
	Line int
	Name string
	// Block is the path of the block that holds it, and Meant those of the keys that it resembles.
	Block string
	Meant []string
	// Settings have paths that begin below the key.
	Settings []Setting
}

// Setting is a single value and its path, such as nodes[10.0.0.1].labels.zone. The value may be a secret.
type Setting struct{ Path, Value string }

// noteUnknown remembers an ignored key of a block. Its paths still name nodes by their place in the list.
func (r *reader) noteUnknown(block place, name string, known []string) {
	at := block.key(name)
	if at.value == nil || len(r.unknown) >= maxProblems {
		return
	}
	u := UnknownKey{Line: at.line, Name: printable(name), Block: block.path}
	for _, right := range known {
		if right == aliasOf(name) || didYouMean(name, []string{right}) != "" {
			u.Meant = append(u.Meant, joinPath(block.path, right))
		}
	}
	for _, k := range knownKeys() {
		if k.key == name && !strings.Contains(k.parent, "[]") {
			u.Meant = append(u.Meant, k.path())
		}
	}
	at.value.walk("", func(s Setting) { u.Settings = append(u.Settings, s) })
	r.unknown = append(r.unknown, u)
}

// noteReplaced remembers the nodes that are lost with the value of a repeated key.
func (r *reader) noteReplaced(old *entry, line int) {
	if old.key != "address" && old.key != "nodes" || old.value.kind == mapping {
		return
	}
	old.value.walk(old.key, func(s Setting) {
		if lastKey(s.Path) == "address" {
			if r.replaced == nil {
				r.replaced = map[string]int{}
			}
			r.replaced[s.Value] = line
		}
	})
}

// ignored gives nil if the file has no unknown key and loses no node.
func (r *reader) ignored(root place, nodes []Node) *Ignored {
	if len(r.unknown)+len(r.replaced) == 0 {
		return nil
	}
	ignored := &Ignored{Keys: r.unknown, Written: map[string]bool{}, Replaced: r.replaced}
	root.value.walk("", func(s Setting) { ignored.Written[byAddress(s.Path, nodes)] = true })
	for i := range ignored.Keys {
		u := &ignored.Keys[i]
		u.Block = byAddress(u.Block, nodes)
		for j, path := range u.Meant {
			u.Meant[j] = byAddress(path, nodes)
		}
	}
	return ignored
}

// Typo is an unknown key, and the paths of the settings that are lost by it.
type Typo struct {
	UnknownKey
	Lost []string
}

// Typos are the unknown keys that hold settings of running, on which c is silent and which it would change. Both
// must be resolved. A key holds a setting if it would set it when corrected, or has its very value. RKE1 recorded
// defaults that are not ours, so with sameValue only the latter counts.
func (c *Cluster) Typos(running *Cluster, sameValue bool) []Typo {
	if c.Ignored == nil || running == nil {
		return nil
	}
	byPath, byValue := map[string][]Setting{}, map[string][]Setting{}
	for _, s := range c.lostSettings(running) {
		byPath[s.Path], byValue[s.Value] = append(byPath[s.Path], s), append(byValue[s.Value], s)
	}
	var typos []Typo
	for _, u := range c.Ignored.Keys {
		lost := map[string]bool{}
		for _, held := range u.Settings {
			for _, meant := range u.Meant {
				for _, s := range byPath[joinPath(meant, held.Path)] {
					if !sameValue || s.Value == held.Value {
						lost[s.Path] = true
					}
				}
			}
			for _, s := range byValue[held.Value] {
				if u.holds(held, s) {
					lost[s.Path] = true
				}
			}
		}
		if len(lost) > 0 {
			typos = append(typos, Typo{u, slices.Sorted(maps.Keys(lost))})
		}
	}
	return typos
}

// holds reports whether a setting with the same value is the lost one, under a key that resembles none.
func (u UnknownKey) holds(held, lost Setting) bool {
	if own, other := nodeOf(u.Block), nodeOf(lost.Path); own != "" && other != "" && own != other {
		return false
	}
	name := lastKey(lost.Path)
	if held.Path != "" || name == u.Name {
		return name == lastKey(cmp.Or(held.Path, u.Name))
	}
	_, isSwitch := parseBool(held.Value)
	return !isSwitch && lost.Path == joinPath(u.Block, name)
}

func (c *Cluster) lostSettings(running *Cluster) (lost []Setting) {
	kept := map[Setting]bool{}
	walkSettings(reflect.ValueOf(c.Redacted()), "", true, func(s Setting) { kept[s] = true })
	walkSettings(reflect.ValueOf(running), "", true, func(s Setting) {
		node := nodeOf(s.Path)
		switch {
		case kept[s] || c.Ignored.Written[s.Path]:
		case node != "" && !c.Ignored.Written[node+".address"] && s.Path != node+".address":
			// Of a node that is gone, only the address says that it was this one.
		case s.Path == "services.kube-api.secrets_encryption_config.enabled":
			// Left out, it stays as it is.
		default:
			lost = append(lost, s)
		}
	})
	return lost
}

// SecretSettings gives what the key would set, when corrected, of the settings that no state file records.
// The value is empty where it comes from a file or a variable.
func (i *Ignored) SecretSettings(u UnknownKey) (settings []Setting) {
	for _, meant := range u.Meant {
		for _, held := range u.Settings {
			path := joinPath(meant, held.Path)
			if name := lastKey(path); name == fromEnv || name == fromFile {
				path, held.Value = strings.TrimSuffix(path, "."+name), ""
			}
			if isSecretPath(path) && !i.Written[path] {
				settings = append(settings, Setting{path, held.Value})
			}
		}
	}
	return settings
}

func isSecretPath(path string) bool {
	path = listIndex.ReplaceAllString(path, "[]")
	return slices.ContainsFunc(secretPaths(), func(secret string) bool {
		return path == secret || strings.HasPrefix(path, secret+".") || strings.HasPrefix(path, secret+"[")
	})
}

// protections are the settings without which a cluster works, and is less safe than its file says.
var protections = regexp.MustCompile(`(?i)^(ssh_host_key_checking=strict|services\.(` +
	`etcd\.backup_config\.(s3backupconfig\.bucket_name=.+|encrypt_to.*=.+)|` +
	`kube-api\.(pod_security_configuration=(restricted|baseline)|` +
	`(always_pull_images|secrets_encryption_config\.enabled)=(true|yes|y|on)|admission_configuration\.plugins.*)))$`)

// Protection gives the path of one that the key would switch on when corrected, or "".
func (i *Ignored) Protection(u UnknownKey) string {
	for _, meant := range u.Meant {
		for _, held := range u.Settings {
			if path := joinPath(meant, held.Path); protections.MatchString(path+"="+held.Value) && !i.Written[path] {
				return path
			}
		}
	}
	return ""
}

// Describe names the key as a warning does.
func (u UnknownKey) Describe(file string) string {
	return Problem{u.Line, fmt.Sprintf("%sunknown key %q", place{path: u.Block}.prefix(), u.Name)}.At(file)
}

// byAddress names a node in a path by its address, which outlasts edits to the list.
func byAddress(path string, nodes []Node) string {
	node := nodeOf(path)
	if i, err := strconv.Atoi(strings.Trim(node, "nodes[]")); err == nil && i < len(nodes) {
		return "nodes[" + nodes[i].Address + "]" + path[len(node):]
	}
	return path
}
