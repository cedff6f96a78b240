package addons

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"rke/templates"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// owner is who applies an object.
type owner struct {
	manager    string
	annotation string // holds the digest of what was applied
	keepsEdits bool
}

var userOwner = owner{manager: "rke-user-addons", annotation: "rke.cattle.io/user-addon-digest"}

func ownerOf(addon templates.Addon) owner {
	if addon.User {
		return userOwner
	}
	keepsEdits := addon.Name != templates.RBAC
	return owner{manager: "rke-addons", annotation: "rke.cattle.io/addon-digest", keepsEdits: keepsEdits}
}

func (o owner) applied(live *object) bool { return live.GetAnnotations()[o.annotation] != "" }

func (o owner) digestPath() fieldpath.Path {
	return fieldpath.MakePathOrDie("metadata", "annotations", o.annotation)
}

// clientSideManagers are the names under which the server files what `kubectl apply` once set.
func clientSideManagers() []string {
	return []string{"kubectl-client-side-apply", "kubectl", "before-first-apply"}
}

// item is a wanted object beside the live one.
type item struct {
	ref
	owner  owner
	want   *object
	live   *object // nil if missing
	stored *object // what RKE1 applied, if it did
	rerun  bool    // a Job that must run again, to give a new webhook its CA

	override *object // the user's object of this name, which is merged into want
	settings string  // a digest of the add-on's
	before   baseline
}

// desired is what to apply: the wanted object with its digest, and with the live values at keep.
func (it item) desired(keep []fieldpath.Path) *object {
	desired := it.want.DeepCopy()
	desired.SetNamespace(it.Namespace)
	digest := templates.Digest(desired.Object)
	assign(desired.Object, it.owner.digestPath(), digest)
	for _, path := range keep {
		if _, wanted := lookup(desired.Object, path); wanted {
			have, _ := lookup(it.live.Object, path)
			assign(desired.Object, path, have)
		}
	}
	return desired
}

// isCurrent reports whether applying desired would change nothing.
func (it item) isCurrent(desired *object) bool {
	digest := it.owner.annotation
	if it.live == nil || it.hasTwoOwners() || it.live.GetAnnotations()[digest] != desired.GetAnnotations()[digest] {
		return false
	}
	owned := fieldsOf(it.live, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == it.owner.manager })
	return intact(desired.Object, it.live.Object, owned)
}

// edits lists the fields where someone's own value stands in the way of ours.
func (it item) edits() []fieldpath.Path {
	if it.live == nil || !it.owner.keepsEdits {
		return nil
	}
	inherited := !it.owner.applied(it.live)
	others := fieldsOf(it.live, func(e metav1.ManagedFieldsEntry) bool {
		// RKE1 set fields with kubectl, and its DNS autoscaler through the scale subresource.
		byRKE1 := inherited && (e.Subresource != "" || slices.Contains(clientSideManagers(), e.Manager))
		byAddons := it.override != nil && e.Manager == userOwner.manager
		return e.Manager != it.owner.manager && e.Manager != switchManager && !byRKE1 && !byAddons
	})
	var edits []fieldpath.Path
	for path := range leavesOf(it.live).Intersection(others).Union(it.editsSinceRKE1()).All() {
		want, wanted := lookup(it.want.Object, path)
		if have, ok := lookup(it.live.Object, path); wanted && ok && !leafMatches(want, have) && !it.overrides(path) {
			edits = append(edits, path.Copy())
		}
	}
	return edits
}

// editsSinceRKE1 holds the fields that differ from RKE1's manifest, or that a later `kubectl apply` added to it.
func (it item) editsSinceRKE1() *fieldpath.Set {
	edits := fieldpath.NewSet()
	if it.stored == nil || it.live == nil || it.owner.applied(it.live) {
		return edits
	}
	var reapplied map[string]any
	_ = json.Unmarshal([]byte(it.live.GetAnnotations()[lastApplied]), &reapplied) // without it, no addition is known
	for path := range leavesOf(it.live).All() {
		have, present := lookup(it.live.Object, path)
		was, stored := lookup(it.stored.Object, path)
		added, _ := lookup(reapplied, path)
		if present && !it.overrides(path) && (stored && !leafMatches(was, have) || !stored && !matches(added, nil)) {
			edits.Insert(path.Copy())
		}
	}
	return edits
}

// lacksManagedFields is true of an object so old that the server has no record of who set its fields.
func (it item) lacksManagedFields() bool {
	return it.live != nil && len(it.live.GetManagedFields()) == 0
}

func (it item) isEdited() bool {
	if it.lacksManagedFields() && it.stored != nil {
		return !matches(it.stored.Object, it.live.Object)
	}
	return len(it.edits()) > 0
}
