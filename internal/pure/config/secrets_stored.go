package config

import (
	"maps"
	"reflect"
	"strings"
)

// RedactStored does to the decoded JSON of an rkeConfig what Redacted does to a Cluster. It only takes away, and keeps
// what a Cluster has no place for, so that RKE1 can still read the result.
func RedactStored(stored map[string]any) {
	// A restore would replace an add-on of RKE1's whose settings differ, and etcd has them in the add-on's objects.
	addons := map[string]any{}
	for _, name := range []string{"network", "dns", "ingress"} {
		if settings, exists := stored[name]; exists {
			addons[name], stored[name] = settings, nil
		}
	}
	redactStored(stored, reflect.TypeFor[Cluster]())
	maps.Copy(stored, addons)
}

// redactStored has a nil t where the value's type is not known.
func redactStored(stored any, t reflect.Type) any {
	for t != nil && (t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice) {
		t = t.Elem()
	}
	switch v := stored.(type) {
	case string:
		return withoutCredentials(blankIfPrivateKey(v))
	case []any:
		for i := range v {
			v[i] = redactStored(v[i], t)
		}
	case map[string]any:
		for name, item := range v {
			f := storedField(t, name)
			if f.Tag.Get("rke") != "" || secretName.MatchString(name) {
				delete(v, name)
			} else {
				v[name] = redactStored(item, f.Type)
			}
		}
		includes, _ := v["addonsInclude"].([]any)
		for i, include := range includes {
			if url, ok := include.(string); ok {
				includes[i], _, _ = strings.Cut(url, "?")
			}
		}
	}
	return stored
}

// storedField is the zero field if t has none under that name in JSON.
func storedField(t reflect.Type, name string) reflect.StructField {
	if t != nil && t.Kind() == reflect.Struct {
		for _, f := range reflect.VisibleFields(t) {
			if stored, _, _ := strings.Cut(f.Tag.Get("json"), ","); strings.EqualFold(stored, name) {
				return f
			}
		}
	}
	return reflect.StructField{}
}
