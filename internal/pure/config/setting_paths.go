package config

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
)

var knownKeys = sync.OnceValue(func() []key { return keysUnder("", reflect.TypeFor[Cluster]()) })

var secretPaths = sync.OnceValue(func() (paths []string) {
	for _, k := range knownKeys() {
		if k.secrecy != "" {
			paths = append(paths, k.path())
		}
	}
	return paths
})

func joinPath(block, rest string) string {
	if block == "" || rest == "" || rest[0] == '[' {
		return block + rest
	}
	return block + "." + rest
}

func lastKey(path string) string { return path[strings.LastIndex(path, ".")+1:] }

// nodeOf gives the beginning of a path that names a node, or "".
func nodeOf(path string) string {
	if !strings.HasPrefix(path, "nodes[") {
		return ""
	}
	return path[:strings.Index(path, "]")+1]
}

// walk visits every single value below v. Those of a list share its path.
func (v *value) walk(path string, visit func(Setting)) {
	if v.kind == scalar && v.text != "" {
		visit(Setting{path, v.text})
	}
	for i, item := range v.items {
		if item.kind == scalar {
			item.walk(path, visit)
		} else {
			item.walk(path+"["+strconv.Itoa(i)+"]", visit)
		}
	}
	for _, e := range v.entries {
		e.value.walk(joinPath(path, e.key), visit)
	}
}

// walkSettings is walk for what was read from a file. It names nodes by their address.
// withZeros includes the false and 0 of plain fields, which nobody need have typed.
func walkSettings(v reflect.Value, path string, withZeros bool, visit func(Setting)) {
	switch v.Kind() {
	case reflect.Invalid:
	case reflect.Pointer, reflect.Interface:
		walkSettings(v.Elem(), path, withZeros, visit)
	case reflect.Struct:
		for _, f := range fieldsOf(v.Type()) {
			if field := v.FieldByIndex(f.index); withZeros || !field.IsZero() {
				walkSettings(field, joinPath(path, f.key), withZeros, visit)
			}
		}
	case reflect.Map:
		for name, item := range v.Seq2() {
			walkSettings(item, joinPath(path, name.String()), withZeros, visit)
		}
	case reflect.Slice:
		for i := range v.Len() {
			walkSettings(v.Index(i), path+itemName(v.Index(i).Interface(), i), withZeros, visit)
		}
	default:
		if text := fmt.Sprint(v); text != "" {
			visit(Setting{path, text})
		}
	}
}

func itemName(item any, i int) string {
	if n, ok := item.(Node); ok {
		return "[" + n.Address + "]"
	}
	switch reflect.ValueOf(item).Kind() {
	case reflect.Struct, reflect.Map, reflect.Slice:
		return "[" + strconv.Itoa(i) + "]"
	}
	return ""
}
