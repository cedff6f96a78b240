package config

import (
	"strings"

	"gopkg.in/yaml.v3"
)

const tooDeep = "values are nested deeper than the limit of %d levels, or an alias refers to itself"

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
)

// value is a YAML value with aliases expanded and repeated keys merged.
type value struct {
	kind     kind
	line     int
	source   *yaml.Node
	text     string
	items    []*value
	entries  []*entry
	index    map[string]*entry
	rejected bool // an error already says that it has the wrong type
}

type entry struct {
	key       string
	line      int
	value     *value
	inherited bool // through <<
}

// checkLimits walks the document as if its aliases were expanded, and stops at the first limit that it passes.
func (r *reader) checkLimits(root *yaml.Node) bool {
	values, size := 0, 0
	var walk func(n *yaml.Node, depth int) bool
	walk = func(n *yaml.Node, depth int) bool {
		line := n.Line
		n = resolveAlias(n)
		values, size = values+1, size+len(n.Value)
		if depth > MaxDepth {
			r.errors.add(line, tooDeep, MaxDepth)
			return false
		}
		if values > MaxValues || size > maxExpandedSize {
			r.errors.add(line, "with its aliases expanded the file passes the limit of %d keys and values, "+
				"or of %d MiB", MaxValues, maxExpandedSize>>20)
			return false
		}
		for _, child := range n.Content {
			if !walk(child, depth+1) {
				return false
			}
		}
		return true
	}
	return walk(root, 1)
}

func resolveAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (r *reader) expand(n *yaml.Node) *value {
	v := &value{line: n.Line, source: resolveAlias(n)}
	n = v.source
	if strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!") || n.Tag == "!!binary" {
		r.errors.add(n.Line,
			"a value that begins with ! is a YAML tag, which rke does not read; put it in quotes if it is text")
	}
	switch {
	case n.Kind == yaml.SequenceNode:
		v.kind = list
		for _, item := range n.Content {
			v.items = append(v.items, r.expand(item))
		}
	case n.Kind == yaml.MappingNode:
		v.kind, v.index = mapping, make(map[string]*entry, len(n.Content)/2)
		for i := 0; i+1 < len(n.Content); i += 2 {
			r.expandPair(v, n.Content[i], n.Content[i+1])
		}
	case strings.Contains(n.Value, "\x00"):
		r.errors.add(n.Line, "a value holds a NUL character; delete it")
	case n.ShortTag() != "!!null":
		v.kind, v.text = scalar, n.Value
	}
	return v
}

func (r *reader) expandPair(into *value, key, val *yaml.Node) {
	line := key.Line
	switch key = resolveAlias(key); {
	case key.Kind != yaml.ScalarNode:
		r.errors.add(line,
			"a key must be plain text; if this is a {{ template }}, render it first, since rke expands none")
	case key.ShortTag() == "!!merge":
		r.inherit(into, r.expand(val), line)
	default:
		e := &entry{key: key.Value, line: line, value: r.expand(val)}
		if old := into.index[e.key]; old != nil && !old.inherited {
			outcome := "this one replaces it"
			if old.value.kind == mapping && e.value.kind == mapping {
				outcome = "the two are merged"
			} else if e.key == "address" {
				outcome += ". If it begins another node, put `- ` before it"
			}
			r.noteReplaced(old, line)
			r.warnings.add(line, "the key %s is repeated from line %d; %s", quote(e.key), old.line, outcome)
		}
		into.put(e)
	}
}

// put adds an entry as RKE1's parser did: two mappings merge, and anything else replaces what was there.
func (v *value) put(e *entry) {
	old := v.index[e.key]
	switch {
	case old == nil:
		v.entries, v.index[e.key] = append(v.entries, e), e
	case old.value.kind == mapping && e.value.kind == mapping:
		old.inherited = e.inherited
		for _, inner := range e.value.entries {
			old.value.put(inner)
		}
	default:
		*old = *e
	}
}

// inherit applies `<<`, which never beats a key that is already there.
func (r *reader) inherit(into, from *value, line int) {
	sources := from.items
	if from.kind != list {
		sources = []*value{from}
	}
	for _, source := range sources {
		if source.kind != mapping {
			r.errors.add(line, "<< takes an alias of a mapping, or a list of them")
		}
		for _, e := range source.entries {
			e.inherited = true
			if old := into.index[e.key]; old == nil {
				into.put(e)
			} else if !old.inherited {
				r.warnings.add(old.line, "%s is also set by the << on line %d; "+
					"this one is used, though RKE1 used that one. Put << first", quote(e.key), line)
			}
		}
	}
}
