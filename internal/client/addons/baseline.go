package addons

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"rke/templates"
)

// baseline is what cluster.yml asked of an object when no hand edit stood in the way of a change.
// It tells an edit that is merely kept from one that holds a new setting back. The inventory stores it.
type baseline struct {
	Settings string `json:"settings,omitempty"` // a digest of the add-on's
	Digest   string `json:"digest"`
	Fields   any    `json:"fields,omitempty"`
}

func (it item) hasBaseline() bool { return it.owner.keepsEdits && !it.holdsObjects() }

// asked is the baseline that the present cluster.yml would leave.
func (it item) asked() baseline {
	digest := it.desired(nil).GetAnnotations()[it.owner.annotation]
	return baseline{Settings: it.settings, Digest: digest, Fields: fingerprint("", it.want.Object)}
}

// listKeys are the text fields by which the API picks an item of a list.
var listKeys = []string{"name", "mountPath", "protocol", "ip", "topologyKey", "whenUnsatisfiable"}

// fingerprint keeps a value's shape, and replaces its texts, which may be long or secret, by digests.
func fingerprint(name string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := map[string]any{}
		for name, field := range value {
			fields[name] = fingerprint(name, field)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = fingerprint("", item)
		}
		return items
	case string:
		if !slices.Contains(listKeys, name) {
			return templates.Digest(value)[:12]
		}
	}
	return value
}

// conflicts reports whether cluster.yml has changed a field that keeps its hand edit. A value that follows
// the number of workers, the Kubernetes version or this rke is no setting, and gives way in peace.
func (it item) conflicts() bool {
	edits := it.edits()
	if len(edits) == 0 || !it.hasBaseline() || !it.owner.applied(it.live) {
		return false
	}
	now := it.asked()
	if it.before.Digest == now.Digest || it.before.Settings == now.Settings {
		return false
	}
	if it.before.Fields == nil {
		return it.differsOnlyAt(edits)
	}
	return slices.ContainsFunc(edits, func(path fieldpath.Path) bool {
		was, _ := lookup(it.before.Fields, path)
		is, _ := lookup(now.Fields, path)
		return templates.Digest(was) != templates.Digest(is)
	})
}

// differsOnlyAt judges a changed object that was applied with no baseline: if all else is as wanted, the change
// lies in an edited field.
func (it item) differsOnlyAt(edits []fieldpath.Path) bool {
	mayFollowTheCluster := func(path fieldpath.Path) bool {
		name := path[len(path)-1].FieldName
		return name != nil && (*name == "replicas" || *name == "image")
	}
	desired := it.desired(edits)
	assign(desired.Object, it.owner.digestPath(), it.live.GetAnnotations()[it.owner.annotation])
	owned := fieldsOf(it.live, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == it.owner.manager })
	for path := range owned.Leaves().All() {
		if _, wanted := lookup(desired.Object, path); !wanted {
			return false
		}
	}
	return !slices.ContainsFunc(edits, mayFollowTheCluster) && matches(desired.Object, it.live.Object)
}

// baselines are those to store. An object in conflict keeps its old one, so that the next run finds it so too.
func baselines(items []item, options Options) map[string]baseline {
	all := map[string]baseline{}
	for _, it := range items {
		switch {
		case !it.hasBaseline():
		case it.conflicts() && !options.Overwrite:
			all[it.id()] = it.before
		default:
			all[it.id()] = it.asked()
		}
	}
	return all
}
