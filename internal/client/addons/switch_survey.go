package addons

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/templates"
)

// controller is the index of the wanted ingress controller's DaemonSet in items, or -1.
func (s survey) controller(addon templates.Addon) int {
	return slices.IndexFunc(s.items, func(it item) bool {
		return addon.Name == templates.Ingress && it.Kind == "DaemonSet"
	})
}

// switching gives the DaemonSet that the wanted controller is to replace, if there is one.
func (s survey) switching(addon templates.Addon) (old ref, next item, ok bool) {
	i, j := slices.IndexFunc(s.dropped, func(r ref) bool { return r.Kind == "DaemonSet" }), s.controller(addon)
	if i < 0 || j < 0 {
		return old, next, false
	}
	return s.dropped[i], s.items[j], true
}

// fitController adds to the wanted DaemonSet what only the cluster can tell.
func (s survey) fitController(addon templates.Addon) (err error) {
	i := s.controller(addon)
	if i < 0 {
		return nil
	}
	it := &s.items[i]
	_, _, switching := s.switching(addon)
	// It stays after the switch: taking it away would restart every pod.
	if switching && it.live == nil || templates.HasHold(it.live) {
		it.want, err = templates.WithHold(it.want)
	}
	if err == nil && addon.Traefik != nil {
		it.want, err = addon.Traefik.WithStreams(it.want, s.servedStreams(switching))
	}
	return err
}

// controllerPods is a DaemonSet with its pods.
type controllerPods struct {
	appsv1.DaemonSet
	pods []corev1.Pod
}

// readController gives no pods for a DaemonSet that is gone.
func (c *Client) readController(ctx context.Context, r ref) (found controllerPods, _ error) {
	live, err := c.get(ctx, &r)
	if live == nil {
		return found, err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &found.DaemonSet); err != nil {
		return found, fmt.Errorf("reading %s: %w", r, err)
	}
	list, err := c.core.Pods(r.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(found.Spec.Selector)})
	if err != nil {
		return found, fmt.Errorf("listing the pods of %s: %w", r, err)
	}
	found.pods = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, live) })
	return found, nil
}

// nodes are those on which it holds the ports.
func (p controllerPods) nodes() (names []string) {
	for _, pod := range p.pods {
		if pod.Spec.NodeName != "" {
			names = append(names, pod.Spec.NodeName)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p controllerPods) serves(node string) bool {
	return slices.ContainsFunc(p.pods, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == node && pod.DeletionTimestamp == nil
	})
}

func (c *Client) observeSwitch(
	ctx context.Context, addon templates.Addon, s survey,
) (found machine.IngressSwitch, _ error) {
	r, next, switching := s.switching(addon)
	if !switching {
		return found, nil
	}
	old, err := c.readController(ctx, r)
	if err == nil {
		found.Nodes, err = c.nodesToSwitch(ctx, old, next.Name)
	}
	if err != nil || addon.Traefik == nil || next.live != nil {
		return found, err
	}
	ingresses, errIngresses := c.unhonouredIngresses(ctx, *addon.Guard)
	options, errOptions := c.unhonouredOptions(ctx, *addon.Traefik, s)
	services, errServices := c.strandedServices(ctx, old, s)
	found.Unhonoured = slices.Concat(ingresses, options, unhonouredOfController(*addon.Traefik, old, s), services)
	return found, cmp.Or(errIngresses, errOptions, errServices)
}

// nodesToSwitch begins with any that a killed run has left between the two controllers.
func (c *Client) nodesToSwitch(ctx context.Context, old controllerPods, next string) (names []string, _ error) {
	held, err := c.core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: templates.HoldLabel + "=" + next})
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	for _, node := range held.Items {
		if !old.serves(node.Name) {
			names = append(names, node.Name)
		}
	}
	for _, node := range old.nodes() {
		if !slices.Contains(names, node) {
			names = append(names, node)
		}
	}
	return names, nil
}

func (c *Client) unhonouredIngresses(ctx context.Context, guard templates.IngressGuard) (lines []string, _ error) {
	classes, err := listNetworking[networkingv1.IngressClass](ctx, c, "ingressclasses")
	if err != nil {
		return nil, err
	}
	ingresses, err := listNetworking[networkingv1.Ingress](ctx, c, "ingresses")
	for _, ingress := range ingresses {
		lines = appendList(lines, "Ingress "+ingress.Namespace+"/"+ingress.Name, guard.Unhonoured(&ingress, classes))
	}
	return lines, err
}

func appendList(lines []string, owner string, names []string) []string {
	if len(names) == 0 {
		return lines
	}
	return append(lines, owner+": "+strings.Join(names, ", "))
}

func (c *Client) unhonouredOptions(ctx context.Context, traefik templates.TraefikSettings, s survey) ([]string, error) {
	r, options, err := c.nginxOptions(ctx, s)
	return appendList(nil, r.String(), traefik.UnhonouredOptions(options)), err
}

func unhonouredOfController(traefik templates.TraefikSettings, old controllerPods, s survey) (lines []string) {
	var ports []corev1.ContainerPort
	for i, container := range old.Spec.Template.Spec.Containers {
		if ports = append(ports, container.Ports...); i == 0 {
			lines = appendList(lines, "DaemonSet "+old.Namespace+"/"+old.Name, traefik.UnhonouredFlags(container.Args))
		}
	}
	for _, stream := range s.servedStreams(true) {
		wasOpen := old.Spec.Template.Spec.HostNetwork || slices.ContainsFunc(ports, func(p corev1.ContainerPort) bool {
			return p.HostPort == stream.Port && p.Protocol == stream.Protocol
		})
		if why := traefik.WhyNot(stream); why != "" {
			lines = append(lines, stream.String()+": "+why)
		} else if !wasOpen && traefik.NetworkMode != config.NetworkModeNone {
			lines = append(lines, stream.String()+": it is closed on the hosts now, and Traefik opens it")
		}
	}
	return lines
}

// strandedServices finds the user's own Services in front of the old controller, such as a load balancer.
func (c *Client) strandedServices(ctx context.Context, old controllerPods, s survey) (lines []string, _ error) {
	services, err := c.core.Services(cmp.Or(old.Namespace, nginxNamespace)).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing Services: %w", err)
	}
	for _, service := range services.Items {
		r := ref{APIVersion: "v1", Kind: "Service", Namespace: service.Namespace, Name: service.Name}
		selects := labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(old.Spec.Template.Labels))
		if selects && len(service.Spec.Selector) > 0 && len(without([]ref{r}, s.dropped)) > 0 {
			lines = append(lines, r.String()+": it selects the pods of ingress-nginx, and will have none")
		}
	}
	return lines, nil
}
