package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/kubectl/pkg/drain"

	"rke/internal/tools/retry"
)

const drainPoll = 250 * time.Millisecond

// DrainOptions are those of upgrade_strategy.node_drain_input.
type DrainOptions struct {
	Force, IgnoreDaemonSets, DeleteLocalData bool
	// RestartInPlace leaves the pods with emptyDir data on the node, and returns once they may be stopped.
	RestartInPlace bool
	GracePeriod    int           // seconds; negative means each pod's own
	Timeout        time.Duration // 0 means until ctx ends
}

// Drain cordons a node, if it is registered, and evicts its pods within their disruption budgets.
// If the options forbid evicting one of its pods, the node is left as it was.
func (c *Client) Drain(ctx context.Context, name string, options DrainOptions) error {
	if options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, options.Timeout)
		defer cancel()
	}
	d := drainer{client: c, node: name, options: options, helper: &drain.Helper{
		Ctx: ctx, Client: c.api, Out: io.Discard, ErrOut: io.Discard, ChunkSize: pageSize,
		Force: options.Force || options.RestartInPlace, IgnoreAllDaemonSets: options.IgnoreDaemonSets,
		DeleteEmptyDirData: true, GracePeriodSeconds: options.GracePeriod,
	}}
	if err := d.run(ctx); err != nil {
		return fmt.Errorf("draining node %s: %w", name, err)
	}
	return nil
}

// drainer picks and evicts pods as kubectl does, but waits in its own loop:
// kubectl's polls once a second and loses the cause of a delay.
type drainer struct {
	client *Client
	node   string
	helper *drain.Helper
	// Force and DeleteLocalData are checked here, since the helper knows no exceptions.
	options DrainOptions
}

func (d drainer) run(ctx context.Context) error {
	if _, registered, err := d.client.Node(ctx, d.node); err != nil || !registered {
		return err
	}
	if _, _, err := d.sortPods(); err != nil {
		return err
	}
	if err := d.client.cordon(ctx, d.node); err != nil {
		return err
	}
	pods, _, err := d.sortPods() // again, since pods could arrive until the cordon
	if err != nil {
		return err
	}
	return retry.Until(ctx, drainPoll, func() error {
		left, err := d.remaining(ctx, pods)
		if err != nil {
			return err
		}
		if err := d.evictAll(ctx, left); err != nil || !d.options.RestartInPlace {
			return err
		}
		return d.mayStopTogether(ctx)
	})
}

// sortPods parts the pods to evict from those that restart in place.
func (d drainer) sortPods() (leaving, staying []corev1.Pod, err error) {
	list, errs := d.helper.GetPodsForDeletion(d.node)
	if list == nil {
		return nil, nil, errors.Join(errs...)
	}
	var withData, unmanaged []string
	for _, pod := range list.Pods() {
		if d.options.RestartInPlace && restartsInPlace(&pod) {
			staying = append(staying, pod)
			continue
		}
		leaving = append(leaving, pod)
		if !d.options.DeleteLocalData && hasLocalData(&pod) && !hasEnded(&pod) {
			withData = append(withData, nameOf(&pod))
		}
		if !d.options.Force && metav1.GetControllerOf(&pod) == nil && !hasEnded(&pod) {
			unmanaged = append(unmanaged, nameOf(&pod))
		}
	}
	const set = "set upgrade_strategy.node_drain_input."
	refuse := func(pods []string, which, key string) {
		if len(pods) > 0 {
			errs = append(errs, fmt.Errorf("cannot delete Pods %s (%s to override): %s",
				which, set+key, strings.Join(pods, ", ")))
		}
	}
	refuse(unmanaged, "that declare no controller", "force")
	refuse(withData, "with emptyDir data", "delete_local_data")
	if len(errs) == 0 {
		return leaving, staying, nil
	}
	ourKeys := strings.NewReplacer("use --force", set+"force", "use --ignore-daemonsets", set+"ignore_daemonsets")
	return nil, nil, errors.New(ourKeys.Replace(errors.Join(errs...).Error()))
}

// hasLocalData leaves out metrics-server, whose volume holds only a certificate that it makes at each start.
func hasLocalData(pod *corev1.Pod) bool {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if finished || pod.Namespace == metav1.NamespaceSystem && pod.Labels["k8s-app"] == "metrics-server" {
		return false
	}
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
}

// remaining returns those of pods that must still be waited for. No kubelet will confirm a deletion on an unready node.
func (d drainer) remaining(ctx context.Context, pods []corev1.Pod) ([]corev1.Pod, error) {
	node, _, err := d.client.Node(ctx, d.node)
	if err != nil {
		return nil, err
	}
	var left []corev1.Pod
	err = d.client.eachPod(ctx, onNode(d.node), func(pod *corev1.Pod) {
		ours := slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.UID == pod.UID })
		if ours && (node.Ready || pod.DeletionTimestamp == nil) {
			left = append(left, *pod)
		}
	})
	return left, err
}

// evictAll says what each pod is waiting for, so it returns nil only when there are none.
func (d drainer) evictAll(ctx context.Context, pods []corev1.Pod) error {
	waits := make([]error, len(pods))
	var group errgroup.Group
	for i := range pods {
		group.Go(func() error {
			waits[i] = d.evict(ctx, &pods[i])
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(waits...))
}

func (d drainer) evict(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp == nil {
		err := d.helper.EvictPod(*pod, policyv1.SchemeGroupVersion)
		if err != nil && !apierrors.IsNotFound(err) {
			return d.explainRefusal(ctx, pod, err)
		}
	}
	if len(pod.Finalizers) > 0 {
		return fmt.Errorf("pod %s is still terminating, and has the finalizers %s",
			nameOf(pod), strings.Join(pod.Finalizers, ", "))
	}
	return fmt.Errorf("pod %s is still terminating", nameOf(pod))
}

func (d drainer) explainRefusal(ctx context.Context, pod *corev1.Pod, refusal error) error {
	const advice = "add replicas, or relax the budget, and run again"
	if cause, ok := apierrors.StatusCause(refusal, policyv1.DisruptionBudgetCause); ok {
		return fmt.Errorf("pod %s cannot be evicted: %s: %s", nameOf(pod), cause.Message, advice)
	}
	// The refusal names no budget if there are several, or if client-go retried until the deadline.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	budgets, err := d.client.api.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil || len(budgetsOver(pod, budgets.Items)) == 0 {
		return fmt.Errorf("pod %s cannot be evicted: %w", nameOf(pod), refusal)
	}
	return fmt.Errorf("pod %s, under the disruption budget %s, cannot be evicted: %w",
		nameOf(pod), budgetNames(budgetsOver(pod, budgets.Items)), refusal)
}

// onNode is the field selector for a node's pods.
func onNode(name string) string { return fields.OneTermEqualSelector("spec.nodeName", name).String() }

func (c *Client) eachPod(ctx context.Context, fieldSelector string, visit func(*corev1.Pod)) error {
	options := metav1.ListOptions{FieldSelector: fieldSelector}
	err := eachPage(ctx, c.api.CoreV1().Pods(metav1.NamespaceAll).List, options, func(page *corev1.PodList) error {
		for i := range page.Items {
			visit(&page.Items[i])
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	return nil
}
