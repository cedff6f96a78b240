package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"rke/internal/tools/retry"
	"rke/templates"
)

const (
	// switchManager owns the fields that retire a controller, so that giving them up restores it.
	switchManager = "rke-ingress-switch"
	// handoverGrace bounds how long the old controller may finish requests, since the ports are closed meanwhile.
	handoverGrace   = 30
	giveBackTimeout = time.Minute
)

func isRetired(live *object) bool {
	return live != nil && live.GetKind() == "DaemonSet" &&
		slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == switchManager
		})
}

// setRetired keeps a controller's pods running, and their replacements from being scheduled. Or it undoes that.
func (c *Client) setRetired(ctx context.Context, r ref, retired bool) error {
	api, err := c.locate(ctx, &r)
	if err != nil {
		return err
	}
	fields := &object{Object: map[string]any{"apiVersion": r.APIVersion, "kind": r.Kind}}
	if fields.SetName(r.Name); retired {
		gates := []any{map[string]any{"name": "rke.cattle.io/retired"}}
		fields.Object["spec"] = map[string]any{
			"updateStrategy": map[string]any{"type": "OnDelete"},
			"template":       map[string]any{"spec": map[string]any{"schedulingGates": gates}},
		}
	}
	if _, err = api.Apply(ctx, r.Name, fields, metav1.ApplyOptions{FieldManager: switchManager,
		Force: true}); err != nil {
		return fmt.Errorf("changing %s: %w", r, err)
	}
	return nil
}

// hold keeps the controller of this name off the nodes. With nil it lets any on.
func (c *Client) hold(ctx context.Context, controller any, nodes ...string) error {
	return each(nodes, func(_ int, node string) error {
		_, err := c.core.Nodes().Patch(ctx, node, types.MergePatchType, labelPatch(templates.HoldLabel, controller),
			metav1.PatchOptions{FieldManager: switchManager})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("labelling node %s: %w", node, err)
		}
		return nil
	})
}

// prepareSwitch comes before the wanted controller is applied.
func (c *Client) prepareSwitch(ctx context.Context, addon templates.Addon, s survey) error {
	if i := s.controller(addon); i >= 0 && isRetired(s.items[i].live) { // the file has gone back to it
		if err := c.setRetired(ctx, s.items[i].ref, false); err != nil {
			return err
		}
	}
	r, next, switching := s.switching(addon)
	if !switching {
		return nil
	}
	if err := c.markStreamsServed(ctx, s); err != nil || next.live != nil {
		return err
	}
	old, err := c.readController(ctx, r)
	if err != nil {
		return err
	}
	return c.hold(ctx, next.Name, old.nodes()...)
}

// endSwitch comes before an old controller is deleted. It reaches the nodes that were down, too.
func (c *Client) endSwitch(ctx context.Context, addon templates.Addon, s survey) error {
	if addon.Name != templates.Ingress || !slices.ContainsFunc(s.dropped, ref.isWorkload) {
		return nil
	}
	held, err := c.core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: templates.HoldLabel})
	if err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	return each(held.Items, func(_ int, node corev1.Node) error { return c.hold(ctx, nil, node.Name) })
}

// SwitchNode gives one node's ports to the wanted ingress controller. If that does not become Ready there,
// the old one gets them back. It is safe to kill and repeat.
func (c *Client) SwitchNode(ctx context.Context, addon templates.Addon, node string) error {
	s, err := c.survey(ctx, addon)
	old, next, switching := s.switching(addon)
	if err != nil || !switching {
		return err
	}
	h := handover{c, old, next.ref, node}
	if err = h.run(ctx); err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), giveBackTimeout)
	defer cancel()
	if failed := h.giveBack(ctx); failed != nil {
		return fmt.Errorf("%w\nnor could %s be brought back: %w", err, old, failed)
	}
	return fmt.Errorf("%w\n%s gets the ports back, and no other node was switched. "+
		"Mend the cause and run `rke up` again, or set ingress.provider back", err, old)
}

type handover struct {
	*Client
	old, next ref
	node      string
}

func (h handover) run(ctx context.Context) error {
	// A killed run may have left another node between the two.
	if err := h.awaitNext(ctx, ""); err != nil {
		return err
	}
	if err := h.setRetired(ctx, h.old, true); err != nil {
		return err
	}
	var old controllerPods
	err := retry.Until(ctx, poll, func() (err error) {
		if old, err = h.readController(ctx, h.old); err == nil && old.Status.ObservedGeneration < old.Generation {
			return errors.New(h.old.String() + " has not been seen by kube-controller-manager yet")
		}
		return err
	})
	if err != nil {
		return err
	}
	// Deleting goes before the hold ends: a preemption would give the pod all of its own grace.
	for _, pod := range old.pods {
		if nodeOf(&pod) != h.node {
			continue
		}
		grace := min(*cmp.Or(pod.Spec.TerminationGracePeriodSeconds, new(int64(handoverGrace))), handoverGrace)
		err := h.core.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: &grace})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
	}
	if err := h.hold(ctx, nil, h.node); err != nil {
		return err
	}
	return h.awaitNext(ctx, h.node)
}

// awaitNext waits for the new controller wherever the old one has made way. node, if set, is one that it just has.
func (h handover) awaitNext(ctx context.Context, node string) error {
	return h.awaitPods(ctx, h.next, isFailing, map[types.UID]time.Time{}, func() (string, []*corev1.Pod, error) {
		old, next, err := h.read(ctx)
		if err != nil {
			return "", nil, err
		}
		if unready := h.unready(old, next); len(unready) > 0 {
			return fmt.Sprintf("%s is not ready on %s", h.next, nodeOf(unready[0])), unready, nil
		}
		if node == "" {
			return "", nil, nil
		} else if slices.Contains(old.nodes(), node) {
			return fmt.Sprintf("%s still has a pod on %s", h.old, node), nil, nil
		}
		live, err := h.core.Nodes().Get(ctx, node, metav1.GetOptions{})
		if err != nil || slices.Contains(next.nodes(), node) {
			return "", nil, err
		}
		belongs, err := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: next.Spec.Template.Spec}).Match(live)
		if belongs {
			return fmt.Sprintf("%s has no pod on %s", h.next, node), nil, nil
		}
		return "", nil, err
	})
}

func (h handover) read(ctx context.Context) (old, next controllerPods, err error) {
	err = all(
		func() (err error) { old, err = h.readController(ctx, h.old); return err },
		func() (err error) { next, err = h.readController(ctx, h.next); return err })
	return old, next, err
}

// unready are the new controller's pods that should serve and do not.
func (h handover) unready(old, next controllerPods) (pods []*corev1.Pod) {
	for i := range next.pods {
		pod := &next.pods[i]
		node := nodeOf(pod)
		if !podReady(pod) && !old.serves(node) && (h.Ignore == nil || !h.Ignore(node)) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (h handover) giveBack(ctx context.Context) error {
	old, next, err := h.read(ctx)
	if err != nil {
		return err
	}
	nodes := []string{h.node}
	for _, pod := range h.unready(old, next) {
		nodes = append(nodes, nodeOf(pod))
	}
	if err := h.hold(ctx, h.next.Name, nodes...); err != nil {
		return err
	}
	return h.setRetired(ctx, h.old, false)
}
