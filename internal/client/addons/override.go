package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"rke/templates"
)

// withUserObjects adds the user's add-on. An object that a system add-on also has is merged into that one,
// since two owners would undo each other's work.
func withUserObjects(system []templates.Addon, objects []*object) ([]templates.Addon, error) {
	user := templates.Addon{Name: templates.User, User: true}
	for i := range system {
		addon := &system[i]
		user.BuiltIn = append(user.BuiltIn, addon.Objects...)
		for j, builtIn := range addon.Objects {
			var override *object
			objects = slices.DeleteFunc(objects, func(o *object) bool {
				if sameObject(builtIn, o) {
					override = o // the last definition counts
				}
				return o == override
			})
			if override == nil {
				continue
			}
			merged, err := merge(builtIn, override)
			if err != nil {
				return nil, fmt.Errorf("addons: %s does not fit the %s add-on's object of that name: %w",
					refOf(builtIn), addon.Name, err)
			}
			if addon.Overrides == nil {
				addon.Overrides = map[int]*object{}
			}
			addon.Objects[j], addon.Overrides[j] = merged, override
		}
	}
	user.Objects = objects
	return append(system, user), nil
}

// sameObject allows for the namespace that the user's object gets by default, or that its kind ignores.
func sameObject(builtIn, user *object) bool {
	namespace := builtIn.GetNamespace()
	return builtIn.GetName() == user.GetName() &&
		builtIn.GroupVersionKind().GroupKind() == user.GroupVersionKind().GroupKind() &&
		(namespace == "" || namespace == cmp.Or(user.GetNamespace(), systemNamespace))
}

// merge does what the API server would if both were applied, the override last.
func merge(builtIn, override *object) (*object, error) {
	if builtIn.GetAPIVersion() != override.GetAPIVersion() {
		return nil, errors.New("its apiVersion must be " + builtIn.GetAPIVersion())
	}
	override.SetNamespace(builtIn.GetNamespace())
	types := managedfields.NewDeducedTypeConverter()
	if scheme.Scheme.Recognizes(builtIn.GroupVersionKind()) {
		types = applyconfigurations.NewTypeConverter(scheme.Scheme)
	}
	base, err := types.ObjectToTyped(builtIn)
	if err != nil {
		return nil, err
	}
	top, err := types.ObjectToTyped(override)
	if err == nil {
		top, err = base.Merge(top)
	}
	if err != nil && builtIn.GetKind() == "Secret" {
		return nil, errors.New("a field is unknown or has the wrong type") // the cause may quote it
	} else if err != nil {
		return nil, err
	}
	fields, _ := top.AsValue().Unstructured().(map[string]any)
	return &object{Object: runtime.DeepCopyJSON(fields)}, nil
}

// overrides reports whether the user's add-ons set this field. Such a field is always set back, like all of theirs.
func (it item) overrides(path fieldpath.Path) bool {
	if it.override == nil {
		return false
	}
	_, set := lookup(it.override.Object, path)
	return set
}

// hasTwoOwners is true of an object that was applied as one of the user's before it was merged.
func (it item) hasTwoOwners() bool {
	return it.override != nil && it.live != nil && userOwner.applied(it.live)
}

// releaseUserFields leaves the object to the system add-on, which by now sets all that is wanted of it.
func releaseUserFields(ctx context.Context, api dynamic.ResourceInterface, it *item) error {
	nothing := &object{}
	nothing.SetGroupVersionKind(it.want.GroupVersionKind())
	nothing.SetName(it.Name)
	_, err := api.Apply(ctx, it.Name, nothing, userOwner.options())
	return err
}
