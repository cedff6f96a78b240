package addons

import (
	"bytes"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// The API server records who set each field. That record also says which lists are keyed and which values are
// replaced whole, so nothing here needs a schema.

func fieldsOf(live *object, chosen func(metav1.ManagedFieldsEntry) bool) *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, entry := range live.GetManagedFields() {
		set := fieldpath.NewSet()
		if entry.FieldsV1 == nil || !chosen(entry) {
			continue
		}
		if set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil {
			all = all.Union(set)
		}
	}
	return all
}

func leavesOf(live *object) *fieldpath.Set {
	return fieldsOf(live, func(e metav1.ManagedFieldsEntry) bool { return e.Subresource != "status" }).Leaves()
}

// selects reports whether step picks item from a list. A key that item leaves to its default matches.
func selects(step fieldpath.PathElement, item any) bool {
	if step.Value != nil {
		return value.Equals(*step.Value, value.NewValueInterface(item))
	}
	fields, ok := item.(map[string]any)
	if !ok || step.Key == nil {
		return false
	}
	for _, key := range *step.Key {
		have, set := fields[key.Name]
		if !set && key.Name == "protocol" {
			have, set = "TCP", true
		}
		if set && !value.Equals(key.Value, value.NewValueInterface(have)) {
			return false
		}
	}
	return true
}

func lookup(node any, path fieldpath.Path) (any, bool) {
	for _, step := range path {
		if step.FieldName != nil {
			fields, _ := node.(map[string]any)
			node = fields[*step.FieldName]
		} else {
			items, _ := node.([]any)
			i := slices.IndexFunc(items, func(item any) bool { return selects(step, item) })
			if i < 0 {
				return nil, false
			}
			node = items[i]
		}
	}
	return node, node != nil
}

// assign returns node with leaf at path, making whatever lies on the way.
func assign(node any, path fieldpath.Path, leaf any) any {
	if len(path) == 0 {
		return leaf
	}
	step := path[0]
	if step.FieldName != nil {
		fields, ok := node.(map[string]any)
		if !ok {
			fields = map[string]any{}
		}
		fields[*step.FieldName] = assign(fields[*step.FieldName], path[1:], leaf)
		return fields
	}
	items, _ := node.([]any)
	i := slices.IndexFunc(items, func(item any) bool { return selects(step, item) })
	if i < 0 {
		item := map[string]any{}
		if step.Key != nil {
			for _, key := range *step.Key {
				item[key.Name] = key.Value.Unstructured()
			}
		}
		i, items = len(items), append(items, item)
	}
	items[i] = assign(items[i], path[1:], leaf)
	return items
}

// matches reports whether live is want, allowing for what the server defaults, omits or respells.
func matches(want, live any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := live.(map[string]any)
		for name, field := range want {
			if !matches(field, fields[name]) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(want, items, matches)
	}
	if live == nil {
		return reflect.ValueOf(want).IsZero()
	}
	return value.Equals(value.NewValueInterface(want), value.NewValueInterface(live)) || sameQuantity(want, live)
}

func sameQuantity(a, b any) bool {
	parse := func(v any) (resource.Quantity, error) {
		if text, ok := v.(string); ok {
			return resource.ParseQuantity(text)
		}
		return resource.ParseQuantity(value.ToString(value.NewValueInterface(v)))
	}
	x, errX := parse(a)
	y, errY := parse(b)
	return errX == nil && errY == nil && x.Cmp(y) == 0
}

// leafMatches is matches for a value that is replaced whole, such as a selector, where an added key is a change.
func leafMatches(want, live any) bool {
	wanted, _ := want.(map[string]any)
	fields, _ := live.(map[string]any)
	for name := range maps.Keys(fields) {
		if _, ok := wanted[name]; !ok && name != "apiVersion" {
			return false
		}
	}
	return matches(want, live)
}

// intact reports whether every field of want is still owned, or has the wanted value anyway.
// Whoever changes or removes a field takes it from its owner.
func intact(want, live any, owned *fieldpath.Set) bool {
	step := func(step fieldpath.PathElement, want any) bool {
		have, _ := lookup(live, fieldpath.Path{step})
		if below, ok := owned.Children.Get(step); ok {
			return intact(want, have, below)
		}
		_, isMap := want.(map[string]any)
		return owned.Members.Has(step) && !isMap || matches(want, have)
	}
	switch want := want.(type) {
	case map[string]any:
		for name, field := range want {
			if !step(fieldpath.PathElement{FieldName: &name}, field) {
				return false
			}
		}
	case []any:
		steps := slices.AppendSeq(slices.Collect(owned.Children.All()), owned.Members.All())
		items, _ := live.([]any)
		for _, item := range want {
			if i := slices.IndexFunc(steps, func(s fieldpath.PathElement) bool { return selects(s, item) }); i >= 0 {
				if !step(steps[i], item) {
					return false
				}
			} else if !slices.ContainsFunc(items, func(have any) bool { return matches(item, have) }) {
				return false
			}
		}
	}
	return true
}
