package addons

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"rke/templates"
)

// editsManager owns the hand edits that an object had when it was taken over.
const editsManager = "rke-kept-edits"

// rke1Records names, by add-on, the ConfigMaps in which RKE1 kept the manifests that it applied.
func rke1Records() map[string][]string {
	return map[string][]string{
		templates.Network:   {"rke-network-plugin"},
		templates.DNS:       {"rke-coredns-addon", "rke-kube-dns-addon"},
		templates.NodeLocal: {"rke-nodelocal-addon"},
		templates.Metrics:   {"rke-metrics-addon"},
		templates.Ingress:   {"rke-ingress-controller"},
		templates.User:      {"rke-user-addon", "rke-user-includes-addons"},
	}
}

// rke1Manifest returns what RKE1 applied for a system add-on.
func (c *Client) rke1Manifest(ctx context.Context, addon templates.Addon) ([]*object, error) {
	if addon.User {
		return nil, nil
	}
	names := rke1Records()[addon.Name]
	manifests := make([][]*object, len(names))
	err := each(names, func(i int, name string) error {
		data, _, err := c.readConfigMap(ctx, name)
		if err != nil {
			return err
		}
		if manifests[i], err = templates.Parse([]byte(data[name])); err != nil {
			return fmt.Errorf("RKE1's manifest in ConfigMap %s/%s: %w", systemNamespace, name, err)
		}
		return nil
	})
	stored := slices.Concat(manifests...)
	for _, o := range stored {
		if strings.HasPrefix(o.GetKind(), "Cluster") {
			o.SetNamespace("")
		}
	}
	return stored, err
}

// inheritedObjects lists the objects of RKE1's that addon replaces. RKE1 kept its record after an add-on was
// switched off, and the user may since have installed another under the same names, so a record counts only
// while its workload runs.
func (c *Client) inheritedObjects(ctx context.Context, addon templates.Addon, stored []*object) ([]ref, error) {
	if addon.Name == templates.Network && len(addon.Objects) == 0 {
		return nil, nil // under RKE1 too, `plugin: none` removes nothing
	}
	var refs []ref
	running := false
	for _, o := range stored {
		r := refOf(o)
		r.RKE1 = true
		if r.isWorkload() && !running {
			live, err := c.get(ctx, &r)
			if err != nil {
				return nil, err
			}
			running = live != nil && appliedFrom(o, live)
		}
		if r.Name != "tcp-services" && r.Name != "udp-services" { // these hold the user's own settings
			refs = append(refs, r)
		}
	}
	if !running {
		return nil, nil
	}
	return refs, nil
}

// appliedFrom reports whether the last `kubectl apply` to a workload named an image of stored.
func appliedFrom(stored, live *object) bool {
	containers, _, _ := unstructured.NestedSlice(stored.Object, "spec", "template", "spec", "containers")
	return slices.ContainsFunc(containers, func(container any) bool {
		image, _ := lookup(container, fieldpath.MakePathOrDie("image"))
		return strings.Contains(live.GetAnnotations()[lastApplied], fmt.Sprintf("%q", image))
	})
}

// adopt makes RKE1's fields ours, so that the next apply drops those that we do not set.
// Hand edits get their own owner first.
func adopt(ctx context.Context, api dynamic.ResourceInterface, it *item, options Options) error {
	claim := func(edits *fieldpath.Set) error {
		claimed := &object{}
		claimed.SetGroupVersionKind(it.live.GroupVersionKind())
		claimed.SetName(it.Name)
		claimed.SetAnnotations(map[string]string{"rke.cattle.io/adopted": "true"})
		for path := range edits.All() {
			have, _ := lookup(it.live.Object, path)
			assign(claimed.Object, path, have)
		}
		live, err := api.Apply(ctx, it.Name, claimed, metav1.ApplyOptions{FieldManager: editsManager, Force: true})
		if err == nil {
			it.live = live
		}
		return err
	}
	// Read again, since the patch below fails if a controller has written in the meantime.
	live, err := api.Get(ctx, it.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if it.live = live; it.lacksManagedFields() {
		if err := claim(fieldpath.NewSet()); err != nil { // the first apply starts the server's record
			return err
		}
	}
	if edits := it.editsSinceRKE1(); !edits.Empty() && !options.Overwrite {
		if err := claim(edits); err != nil {
			return err
		}
	}
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(it.live, sets.New(clientSideManagers()...), it.owner.manager)
	if err != nil || patch == nil {
		return err
	}
	_, err = api.Patch(ctx, it.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
	return err
}

// RKE1Leftovers lists RKE1's add-on Jobs, the account that gave them cluster-admin, and its copies of the state and
// of the user's manifests.
func (c *Client) RKE1Leftovers(ctx context.Context) ([]string, error) {
	refs, err := c.leftovers(ctx)
	var names []string
	for _, r := range refs {
		names = append(names, r.String())
	}
	return names, err
}

// RemoveRKE1Leftovers deletes them. The system add-ons' ConfigMaps stay: they say what a kept one consists of.
func (c *Client) RemoveRKE1Leftovers(ctx context.Context) error {
	refs, err := c.leftovers(ctx)
	if err != nil {
		return err
	}
	return each(refs, func(_ int, r ref) error { return c.delete(ctx, r) })
}

func (c *Client) leftovers(ctx context.Context) ([]ref, error) {
	refs := []ref{
		{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRoleBinding", Name: "job-deployer"},
		{APIVersion: "v1", Kind: "ServiceAccount", Name: "rke-job-deployer"},
		// RKE1 could be run again from its copy of the state, which also holds the CA's key.
		{APIVersion: "v1", Kind: "Secret", Name: "full-cluster-state"},
		{APIVersion: "v1", Kind: "ConfigMap", Name: "full-cluster-state"},
	}
	// These hold the user's Secrets in clear, and nothing reads them.
	for _, record := range rke1Records()[templates.User] {
		refs = append(refs, ref{APIVersion: "v1", Kind: "ConfigMap", Name: record})
	}
	for _, records := range rke1Records() {
		for _, record := range records {
			refs = append(refs,
				ref{APIVersion: "batch/v1", Kind: "Job", Name: record + "-deploy-job"},
				ref{APIVersion: "batch/v1", Kind: "Job", Name: record + "-delete-job"})
		}
	}
	err := each(refs, func(i int, _ ref) error {
		live, err := c.get(ctx, &refs[i])
		if live == nil || live.GetDeletionTimestamp() != nil {
			refs[i] = ref{}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	refs = slices.DeleteFunc(refs, func(r ref) bool { return r == ref{} })
	slices.SortFunc(refs, func(a, b ref) int { return strings.Compare(a.String(), b.String()) })
	return refs, nil
}
