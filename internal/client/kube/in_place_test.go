package kube

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func testRestartInPlace(t *testing.T, c *Client) {
	const node = "in-place"
	ctx, pods := t.Context(), c.api.CoreV1().Pods("default")
	addNode(t, c, node, corev1.ConditionUnknown) // so that the drain waits for no kubelet
	withData := func(name, app string, edit func(*corev1.Pod)) {
		addPod(t, c, name, node, func(p *corev1.Pod) {
			p.Labels["app"], p.Spec.Volumes = app, []corev1.Volume{{Name: "tmp"}}
			edit(p)
		})
	}
	withData("p-0", "p", func(*corev1.Pod) {})
	withData("p-1", "p", func(*corev1.Pod) {})
	withData("p-bare", "bare", func(p *corev1.Pod) { p.OwnerReferences = nil })
	withData("p-job", "job", func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever })
	addPod(t, c, "p-plain", node, nil)
	addBudget(t, c, "p", 3, 2, 0)
	allow := func(allowed int32) {
		budgets := c.api.PolicyV1().PodDisruptionBudgets("default")
		budget := must(budgets.Get(ctx, "keep-p", metav1.GetOptions{}))
		budget.Status = policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: budget.Generation, ExpectedPods: 3, CurrentHealthy: 3, DesiredHealthy: 3 - allowed,
			DisruptionsAllowed: allowed,
		}
		must(budgets.UpdateStatus(ctx, budget, metav1.UpdateOptions{}))
	}
	found := must(c.Occupants(ctx, []string{node}))[node]
	wantList(t, found.Restartable, "default/p-0", "default/p-1", "default/p-bare")
	wantList(t, found.Crowded, "default/p-0 (budget keep-p)", "default/p-1 (budget keep-p)")

	options := DrainOptions{RestartInPlace: true, GracePeriod: -1, Timeout: 2 * time.Second}
	wantError(t, c.Drain(ctx, node, options), "default/p-job", "delete_local_data")
	check(t, pods.Delete(ctx, "p-job", *metav1.NewDeleteOptions(0)))
	allow(0)
	wantError(t, c.Drain(ctx, node, options), "default/p-0 cannot be evicted", "keep-p")
	allow(1)
	wantError(t, c.Drain(ctx, node, options), "would restart together", "default/p-1 (budget keep-p)")
	allow(2)
	options.Timeout = time.Minute
	check(t, c.Drain(ctx, node, options))
	for name, evicted := range map[string]bool{"p-0": false, "p-1": false, "p-bare": false, "p-plain": true} {
		pod := must(pods.Get(ctx, name, metav1.GetOptions{}))
		if (pod.DeletionTimestamp != nil) != evicted || !evicted && len(pod.Status.Conditions) != 1 {
			t.Errorf("pod %s has the deletion time %v and %v", name, pod.DeletionTimestamp, pod.Status.Conditions)
		}
	}
}

func testWithdrawDockerPods(t *testing.T, c *Client) {
	runtimes := map[string]bool{"docker": false, "containerd": true}
	for runtime := range runtimes {
		addPod(t, c, "in-"+runtime, "withdrawn", func(p *corev1.Pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", ContainerID: runtime + "://1"}}
		})
	}
	check(t, c.WithdrawDockerPods(t.Context(), "withdrawn"))
	for runtime, ready := range runtimes {
		pod := must(c.api.CoreV1().Pods("default").Get(t.Context(), "in-"+runtime, metav1.GetOptions{}))
		if isReady(pod) != ready {
			t.Errorf("the pod in %s has %v", runtime, pod.Status.Conditions)
		}
	}
}
