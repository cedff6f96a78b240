package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"rke/internal/pure/machine"
)

// Occupants says, for each of these nodes, what a drain or a rename would meet. It changes nothing.
func (c *Client) Occupants(ctx context.Context, nodes []string) (map[string]machine.Occupants, error) {
	budgets, err := c.api.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing disruption budgets: %w", err)
	}
	found := map[string]machine.Occupants{}
	for _, name := range nodes {
		found[name] = machine.Occupants{}
	}
	selector := ""
	if len(nodes) == 1 {
		selector = onNode(nodes[0])
	}
	staying := map[string][]corev1.Pod{}
	err = c.eachPod(ctx, selector, func(pod *corev1.Pod) {
		if occupants, wanted := found[pod.Spec.NodeName]; wanted {
			if addOccupant(&occupants, pod, budgets.Items); slices.Contains(occupants.Restartable, nameOf(pod)) {
				staying[pod.Spec.NodeName] = append(staying[pod.Spec.NodeName], *pod)
			}
			found[pod.Spec.NodeName] = occupants
		}
	})
	if err != nil {
		return nil, err
	}
	allowedAtBest := func(s policyv1.PodDisruptionBudgetStatus) int32 { return s.ExpectedPods - s.DesiredHealthy }
	for name, pods := range staying {
		occupants := found[name]
		occupants.Crowded = crowded(pods, budgets.Items, allowedAtBest)
		found[name] = occupants
	}
	return found, c.eachVolume(ctx, func(volume *corev1.PersistentVolume) {
		for name, occupants := range found {
			if isPinnedTo(volume.Spec.NodeAffinity, name) {
				occupants.Volumes = append(occupants.Volumes, describeVolume(volume))
				found[name] = occupants
			}
		}
	})
}

// addOccupant sorts a pod as kubectl's drain does.
func addOccupant(o *machine.Occupants, pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) {
	name, controller := nameOf(pod), metav1.GetControllerOf(pod)
	switch {
	case hasEnded(pod) || metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey):
		return
	case controller == nil:
		o.Unmanaged = append(o.Unmanaged, name)
	case controller.Kind == kindDaemonSet:
		o.OfDaemonSets = append(o.OfDaemonSets, name)
		return
	}
	if hasLocalData(pod) {
		o.WithLocalData = append(o.WithLocalData, name)
	}
	if restartsInPlace(pod) {
		o.Restartable = append(o.Restartable, name)
	}
	covering := budgetsOver(pod, budgets)
	if len(covering) == 0 || !isReady(pod) {
		return
	}
	entry, status := name+" (budget "+budgetNames(covering)+")", covering[0].Status
	switch {
	// Kubernetes evicts no pod that has two budgets.
	case len(covering) > 1, status.ExpectedPods > 0 && status.DesiredHealthy >= status.ExpectedPods:
		o.Protected = append(o.Protected, entry)
	case status.DisruptionsAllowed == 0:
		o.Held = append(o.Held, entry)
	}
}

func hasEnded(pod *corev1.Pod) bool {
	phase := pod.Status.Phase
	return pod.DeletionTimestamp != nil || phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func budgetsOver(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) (covering []policyv1.PodDisruptionBudget) {
	for _, budget := range budgets {
		if budget.Namespace != pod.Namespace {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && selector.Matches(labels.Set(pod.Labels)) {
			covering = append(covering, budget)
		}
	}
	return covering
}

func budgetNames(budgets []policyv1.PodDisruptionBudget) string {
	var names []string
	for _, budget := range budgets {
		names = append(names, budget.Name)
	}
	return strings.Join(names, " and ")
}
