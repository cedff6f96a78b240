package addons

import (
	"context"

	"rke/templates"
)

// SystemWorkloads names, as "DaemonSet/kube-flannel", those in kube-system that belong to a system add-on,
// rke's or RKE1's. After an error it has those found so far.
func (c *Client) SystemWorkloads(ctx context.Context) (map[string]bool, error) {
	workloads := map[string]bool{}
	counts := func(r ref) bool { return r.isWorkload() && (r.Namespace == systemNamespace || r.Namespace == "") }
	for _, name := range templates.Names() {
		if name == templates.User {
			continue
		}
		addon := templates.Addon{Name: name}
		applied, _, err := c.readInventory(ctx, addon)
		if err != nil {
			return workloads, err
		}
		for _, r := range applied.refs {
			if counts(r) {
				workloads[r.Kind+"/"+r.Name] = true
			}
		}
		inherited, err := c.rke1Manifest(ctx, addon)
		if err != nil {
			return workloads, err
		}
		for _, o := range inherited {
			if r := refOf(o); counts(r) {
				live, err := c.get(ctx, &r)
				if err != nil {
					return workloads, err
				} else if live != nil && appliedFrom(o, live) {
					workloads[r.Kind+"/"+r.Name] = true
				}
			}
		}
	}
	return workloads, nil
}
