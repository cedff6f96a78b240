package addons

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/templates"
)

// openIngresses names the cluster's Ingresses that Traefik would serve without an access rule of theirs.
func (c *Client) openIngresses(ctx context.Context, guard *templates.IngressGuard, s survey) ([]string, error) {
	if guard == nil {
		return nil, nil
	}
	classes, err := listNetworking[networkingv1.IngressClass](ctx, c, "ingressclasses")
	if err != nil {
		return nil, err
	}
	ingresses, err := listNetworking[networkingv1.Ingress](ctx, c, "ingresses")
	if err != nil {
		return nil, err
	}
	global, err := c.droppedGlobalRules(ctx, s)
	return append(global, describeOpen(*guard, ingresses, classes)...), err
}

// nginxOptions reads the ConfigMap of the ingress-nginx that is to go: cluster.yml knows no hand edit of it.
func (c *Client) nginxOptions(ctx context.Context, s survey) (r ref, options map[string]string, _ error) {
	i := slices.IndexFunc(s.dropped, func(r ref) bool {
		return r.Kind == "ConfigMap" && r.Name == "ingress-nginx-controller"
	})
	if i < 0 {
		return r, nil, nil
	}
	r = s.dropped[i]
	live, err := c.get(ctx, &r)
	if live != nil {
		options, _, _ = unstructured.NestedStringMap(live.Object, "data")
	}
	return r, options, err
}

func (c *Client) droppedGlobalRules(ctx context.Context, s survey) (rules []string, _ error) {
	r, options, err := c.nginxOptions(ctx, s)
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if config.RestrictsAccess(name, options[name]) {
			rules = append(rules, fmt.Sprintf("all (%s in %s)", name, r))
		}
	}
	return rules, err
}

func describeOpen(
	guard templates.IngressGuard, ingresses []networkingv1.Ingress, classes []networkingv1.IngressClass,
) (open []string) {
	for _, ingress := range ingresses {
		if ignored := guard.Ignored(&ingress, classes); len(ignored) > 0 {
			open = append(open, fmt.Sprintf("%s/%s (%s)", ingress.Namespace, ingress.Name, strings.Join(ignored, ", ")))
		}
	}
	return open
}

func listNetworking[T any](ctx context.Context, c *Client, resource string) (all []T, _ error) {
	api := c.dynamic.Resource(networkingv1.SchemeGroupVersion.WithResource(resource))
	for options := (metav1.ListOptions{Limit: 500}); ; {
		page, err := api.List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource, err)
		}
		for _, item := range page.Items {
			var typed T
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &typed); err != nil {
				return nil, fmt.Errorf("reading %s: %w", refOf(&item), err)
			}
			all = append(all, typed)
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return all, nil
		}
	}
}

// startsServing is true while applying would start a controller, or hand it the ports of another.
func (s survey) startsServing() bool {
	return slices.ContainsFunc(s.items, func(it item) bool { return it.isWorkload() && it.live == nil }) ||
		slices.ContainsFunc(s.dropped, ref.isWorkload)
}

// refuseOpenIngresses catches an Ingress that was made since the run read the cluster.
func (c *Client) refuseOpenIngresses(ctx context.Context, addon templates.Addon, s survey) error {
	if !s.startsServing() {
		return nil
	}
	open, err := c.openIngresses(ctx, addon.Guard, s)
	if err != nil {
		return err
	}
	return machine.OpenIngresses{Names: open}.Err()
}

// checkUserIngresses refuses before any change what the admission policy would, which starts later or not at all.
func checkUserIngresses(system []templates.Addon, objects []*object) error {
	i := slices.IndexFunc(system, func(addon templates.Addon) bool { return addon.Guard != nil })
	if i < 0 {
		return nil
	}
	var ingresses []networkingv1.Ingress
	for _, o := range objects {
		var ingress networkingv1.Ingress
		// What cannot be read is refused by the API server, in better words.
		if o.GroupVersionKind() == networkingv1.SchemeGroupVersion.WithKind("Ingress") &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &ingress) == nil {
			ingress.Namespace = cmp.Or(ingress.Namespace, systemNamespace)
			ingresses = append(ingresses, ingress)
		}
	}
	if err := (machine.OpenIngresses{Names: describeOpen(*system[i].Guard, ingresses, nil)}).Err(); err != nil {
		return fmt.Errorf("addons and addons_include: %w", err)
	}
	return nil
}
