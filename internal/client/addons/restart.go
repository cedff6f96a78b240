package addons

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rke/templates"
)

const restartAnnotation = "rke.cattle.io/restarted-for"

// Restart replaces the pods of a system add-on, by each workload's own update strategy and once for each occasion.
func (c *Client) Restart(ctx context.Context, addon templates.Addon, occasion string, wait bool) error {
	workloads, err := c.workloads(ctx, addon)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, restartAnnotation, occasion)
	for _, o := range workloads {
		r := refOf(o)
		api, err := c.locate(ctx, &r)
		if err == nil {
			options := metav1.PatchOptions{FieldManager: "rke-restart"}
			_, err = api.Patch(ctx, r.Name, types.MergePatchType, patch, options)
		}
		if err != nil {
			return fmt.Errorf("restarting %s: %w", r, err)
		}
	}
	if !wait {
		return nil
	}
	return c.Await(ctx, templates.Addon{Name: addon.Name, Objects: workloads})
}

// workloads returns those of a system add-on that exist, RKE1's if it is kept.
func (c *Client) workloads(ctx context.Context, addon templates.Addon) (found []*object, err error) {
	if addon.User {
		return nil, nil
	}
	objects := addon.Objects
	if addon.Kept {
		if objects, err = c.rke1Manifest(ctx, addon); err != nil {
			return nil, err
		}
	}
	for _, o := range objects {
		r := refOf(o)
		if !r.isWorkload() {
			continue
		}
		live, err := c.get(ctx, &r)
		if err != nil {
			return nil, err
		}
		if live != nil && (!addon.Kept || appliedFrom(o, live)) {
			found = append(found, o)
		}
	}
	return found, nil
}
