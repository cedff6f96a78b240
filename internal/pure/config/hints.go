package config

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// key is a field and the path of the block that holds it, such as "nodes[]".
type key struct {
	field
	parent string
}

func (k key) path() string { return strings.TrimPrefix(k.parent+"."+k.key, ".") }

// blockOf gives the struct that a field holds, alone or in a list, or nil.
func blockOf(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	return t
}

// keysUnder lists every key in a block, each before those inside it.
func keysUnder(parent string, t reflect.Type) []key {
	var keys []key
	for _, f := range fieldsOf(t) {
		k := key{f, parent}
		keys = append(keys, k)
		if inner := blockOf(f.typ); inner != nil {
			path := k.path()
			if f.typ.Kind() == reflect.Slice {
				path += "[]"
			}
			keys = append(keys, keysUnder(path, inner)...)
		}
	}
	return keys
}

func (d *decoder) unknownKey(block place, e *entry, known []field) {
	if d.warnings.isFull() { // a hint is costly
		d.warnings.truncated = true
		return
	}
	at := place{path: block.path, line: e.line}
	if strings.ContainsAny(e.key, "\u00A0\u200B\uFEFF") {
		d.fail(at, "the key %s holds an invisible character; retype it and its indentation", quote(e.key))
		return
	}
	if name, _, glued := strings.Cut(e.key, ":"); glued { // the rest may be a secret
		d.fail(at, "put a space after the colon of %s", quote(name))
		return
	}
	names := make([]string, len(known))
	for i, f := range known {
		names[i] = f.key
	}
	d.noteUnknown(block, e.key, names)
	hint := ""
	if blocks := d.blocksWithKey(e.key, block.path); blocks != "" {
		hint = "; it belongs " + blocks
	} else if i := slices.Index(names, aliasOf(e.key)); i >= 0 {
		hint = didYouMean(names[i], names)
	} else {
		hint = didYouMean(e.key, names)
	}
	d.warn(at, "unknown key %s is ignored%s", quote(e.key), hint)
}

// aliasOf maps what early RKE1, Kubernetes or habit calls a key to our name for it.
func aliasOf(name string) string {
	return map[string]string{
		"auth": "authentication", "type": "strategy", "kube-apiserver": "kube-api", "apiserver": "kube-api",
		"kube-controller-manager": "kube-controller", "kube-scheduler": "scheduler", "hosts": "nodes",
		"host": "address", "ip": "address", "hostname": "hostname_override", "username": "user",
		"bastion": "bastion_host", "version": "kubernetes_version", "name": "cluster_name", "bucket": "bucket_name",
	}[name]
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// blocksWithKey says in which blocks a key is known, preferring those that a slip of indentation would explain.
func (d *decoder) blocksWithKey(name, found string) string {
	if d.keys == nil {
		d.keys = keysUnder("", reflect.TypeFor[Cluster]())
	}
	found = listIndex.ReplaceAllString(found, "[]")
	var near, far []string
	for _, k := range d.keys {
		if k.key != name || k.parent == "system_images" {
			continue
		}
		block := "under " + strings.ReplaceAll(k.parent, "[]", "")
		if k.parent == "" {
			block = "at the top level"
		}
		if strings.HasPrefix(found, k.parent) || strings.HasPrefix(k.parent, found) {
			near = append(near, block)
		} else {
			far = append(far, block)
		}
	}
	if len(near) == 0 && len(far) == 1 { // a name that many blocks share says nothing
		near = far
	}
	const mostListed = 3
	if len(near) > mostListed {
		near = append(near[:mostListed], "in a block like them")
	}
	return strings.Join(near, " or ")
}

// didYouMean gives the end of a message that suggests the closest choice, or "" if none is close.
func didYouMean(word string, choices []string) string {
	const longestCompared = 64
	if len(word) > longestCompared {
		return ""
	}
	fold := func(s string) string {
		return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(s, "_", ""), "-", ""))
	}
	best, limit := "", min(len(word)/4+1, 3)+1
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(fold(word), fold(choice)); distance < limit {
			best, limit = choice, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + quote(best) + "?"
}
