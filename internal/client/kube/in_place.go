package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// restartsInPlace reports whether a pod has emptyDir data, and comes back to it once its containers are gone.
func restartsInPlace(pod *corev1.Pod) bool {
	return hasLocalData(pod) && !hasEnded(pod) && pod.Spec.RestartPolicy != corev1.RestartPolicyNever
}

// mayStopTogether returns nil if the budgets allow the pods that stay on the node to be down, all at once.
func (d drainer) mayStopTogether(ctx context.Context) error {
	_, staying, err := d.sortPods()
	if err != nil || len(staying) == 0 {
		return err
	}
	for i := range staying {
		pod := &staying[i]
		err := d.client.api.PolicyV1().Evictions(pod.Namespace).Evict(ctx, &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return d.explainRefusal(ctx, pod, err)
		}
	}
	// A dry run uses nothing up, so each pod was judged as if it were the only one.
	budgets, err := d.client.api.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing disruption budgets: %w", err)
	}
	allowedNow := func(status policyv1.PodDisruptionBudgetStatus) int32 { return status.DisruptionsAllowed }
	if pods := crowded(staying, budgets.Items, allowedNow); len(pods) > 0 {
		return fmt.Errorf("these pods would restart together, which their budget does not allow: %s: "+
			"mend their unready replicas, or relax the budget, and run again", strings.Join(pods, ", "))
	}
	return nil
}

// crowded names the Ready pods of which a budget has several, and more than it allows to be down.
func crowded(
	pods []corev1.Pod, budgets []policyv1.PodDisruptionBudget, allowed func(policyv1.PodDisruptionBudgetStatus) int32,
) (names []string) {
	under, limits := map[string][]string{}, map[string]int{}
	for i := range pods {
		for _, budget := range budgetsOver(&pods[i], budgets) {
			if key := budget.Namespace + "/" + budget.Name; isReady(&pods[i]) {
				under[key] = append(under[key], nameOf(&pods[i])+" (budget "+budget.Name+")")
				limits[key] = int(allowed(budget.Status))
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(under)) {
		if len(under[key]) > max(limits[key], 1) {
			names = append(names, under[key]...)
		}
	}
	return names
}

// WithdrawDockerPods takes the pods that Docker runs on a node out of their Services, and has their budgets count
// them as down. It is for a node that has no kubelet to say so.
func (c *Client) WithdrawDockerPods(ctx context.Context, node string) error {
	inDocker := func(s corev1.ContainerStatus) bool { return strings.HasPrefix(s.ContainerID, "docker://") }
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": "False", `+
		`"reason": "MovingToContainerd", "lastTransitionTime": %q}]}}`, time.Now().UTC().Format(time.RFC3339))
	var failures []error
	err := c.eachPod(ctx, onNode(node), func(pod *corev1.Pod) {
		if !isReady(pod) || !slices.ContainsFunc(pod.Status.ContainerStatuses, inDocker) {
			return
		}
		_, err := c.api.CoreV1().Pods(pod.Namespace).
			Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		if err != nil && !apierrors.IsNotFound(err) {
			failures = append(failures, fmt.Errorf("pod %s: %w", nameOf(pod), err))
		}
	})
	return errors.Join(append(failures, err)...)
}
