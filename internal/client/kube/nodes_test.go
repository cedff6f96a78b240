package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

func addNode(t *testing.T, c *Client, name string, ready corev1.ConditionStatus) {
	create(t, c.api.CoreV1().Nodes().Create, &corev1.Node{ObjectMeta: named(name), Status: corev1.NodeStatus{
		Capacity:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8")},
		NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: "v1.34.1"},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, Reason: "Why", Message: "because"}},
	}})
}

func nodeOf(t *testing.T, c *Client, name string) machine.Node {
	t.Helper()
	node, _, err := c.Node(t.Context(), name)
	check(t, err)
	return node
}

func testNodes(t *testing.T, c *Client) {
	addNode(t, c, "up", corev1.ConditionTrue)
	addNode(t, c, "down", corev1.ConditionFalse)
	nodes := must(c.Nodes(t.Context()))
	up, down := nodes["up"], nodes["down"]
	if !up.Ready || up.Cores != 8 || up.KubeletVersion != "v1.34.1" ||
		down.Ready || down.NotReadyReason != "Why: because" {
		t.Errorf("got %+v", nodes)
	}
	for range 2 {
		check(t, c.DeleteNode(t.Context(), "down"))
	}
	check(t, errors.Join(c.Drain(t.Context(), "down", DrainOptions{}), c.Uncordon(t.Context(), "down")))
	if _, registered, err := c.Node(t.Context(), "down"); registered || err != nil {
		t.Errorf("a deleted node: %v, %v", registered, err)
	}
}

func testSyncNode(t *testing.T, c *Client) {
	const name = "sync"
	addNode(t, c, name, corev1.ConditionTrue)
	ours := machine.Taint{Key: "gpu", Value: "1", Effect: "NoSchedule"}
	want := machine.NodeMeta{Labels: map[string]string{"zone": "a"}, Taints: []machine.Taint{ours}}
	writers := make(chan error)
	for i := range 5 {
		go func() {
			writers <- c.editNode(t.Context(), name, func(n *corev1.Node) bool {
				metav1.SetMetaDataLabel(&n.ObjectMeta, fmt.Sprint("hand", i), "1")
				return true
			})
		}()
	}
	check(t, c.SyncNode(t.Context(), name, want))
	for range 5 {
		check(t, <-writers)
	}
	before := nodeOf(t, c, name)
	if !before.Matches(want) || !slices.Contains(before.Taints, ours) || len(before.Labels) != 6 {
		t.Fatalf("got %+v", before)
	}
	check(t, c.SyncNode(t.Context(), name, machine.NodeMeta{}))
	after := nodeOf(t, c, name)
	if len(after.Labels) != 5 || slices.Contains(after.Taints, ours) || len(after.Taints) != len(before.Taints)-1 {
		t.Errorf("got %+v", after)
	}
	invalid := machine.NodeMeta{Labels: map[string]string{"not valid": ""}}
	wantError(t, c.SyncNode(t.Context(), name, invalid), name, "not valid")
}

func testDrainWaits(t *testing.T, c *Client) {
	const name = "waits"
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	addNode(t, c, name, corev1.ConditionTrue)
	addPod(t, c, name, name, nil)
	drained := make(chan error, 1)
	go func() { drained <- c.Drain(ctx, name, DrainOptions{GracePeriod: -1}) }()
	pods := c.api.CoreV1().Pods("default")
	check(t, retry.Until(ctx, 20*time.Millisecond, func() error {
		if must(pods.Get(ctx, name, metav1.GetOptions{})).DeletionTimestamp == nil {
			return errors.New("the pod was not evicted")
		}
		return nil
	}))
	if len(drained) > 0 || !nodeOf(t, c, name).CordonedByUs {
		t.Error("the drain did not cordon and wait")
	}
	check(t, pods.Delete(ctx, name, *metav1.NewDeleteOptions(0)))
	check(t, <-drained)
	check(t, c.Uncordon(ctx, name))
	if nodeOf(t, c, name).Cordoned {
		t.Error("still cordoned")
	}
}

func testDrainUnready(t *testing.T, c *Client) {
	const name = "unready"
	addNode(t, c, name, corev1.ConditionUnknown)
	addPod(t, c, name, name, nil)
	check(t, c.editNode(t.Context(), name, func(n *corev1.Node) bool { n.Spec.Unschedulable = true; return true }))
	check(t, c.Drain(t.Context(), name, DrainOptions{GracePeriod: -1, Timeout: time.Minute}))
	if must(c.api.CoreV1().Pods("default").Get(t.Context(), name, metav1.GetOptions{})).DeletionTimestamp == nil {
		t.Error("the pod was not evicted")
	}
	check(t, c.Uncordon(t.Context(), name))
	if node := nodeOf(t, c, name); !node.Cordoned || node.CordonedByUs {
		t.Error("the operator's cordon was lifted")
	}
}

func testDrainBlocked(t *testing.T, c *Client) {
	const name = "blocked"
	addNode(t, c, name, corev1.ConditionTrue)
	addPod(t, c, "db", name, nil)
	budgets := c.api.PolicyV1().PodDisruptionBudgets("default")
	budget := create(t, budgets.Create, &policyv1.PodDisruptionBudget{ObjectMeta: named("keep-one"),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
		}})
	options := DrainOptions{Timeout: 2 * time.Second}
	wantError(t, c.Drain(t.Context(), name, options), "default/db", "keep-one")

	budget.Status = policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation, CurrentHealthy: 1, DesiredHealthy: 1, ExpectedPods: 1,
	}
	budget = must(budgets.UpdateStatus(t.Context(), budget, metav1.UpdateOptions{}))
	wantError(t, c.Drain(t.Context(), name, options), "default/db", "keep-one", "add replicas")

	budget.Status.DisruptionsAllowed = 1
	must(budgets.UpdateStatus(t.Context(), budget, metav1.UpdateOptions{}))
	check(t, c.Drain(t.Context(), name, DrainOptions{Timeout: time.Minute}))
}

func testDrainRefused(t *testing.T, c *Client) {
	const name = "refused"
	addNode(t, c, name, corev1.ConditionTrue)
	addPod(t, c, "bare", name, func(p *corev1.Pod) { p.OwnerReferences = nil })
	addPod(t, c, "scratch", name, func(p *corev1.Pod) { p.Spec.Volumes = []corev1.Volume{{Name: "tmp"}} })
	wantError(t, c.Drain(t.Context(), name, DrainOptions{}),
		"default/bare", "node_drain_input.force", "default/scratch", "node_drain_input.delete_local_data")
	if nodeOf(t, c, name).Cordoned {
		t.Error("a refused drain left a cordon")
	}
	check(t, c.Drain(t.Context(), name, DrainOptions{Force: true, DeleteLocalData: true, Timeout: time.Minute}))

	addSystemPod(t, c, "metrics-server", name, corev1.Volume{Name: "tmp"})
	check(t, c.Drain(t.Context(), name, DrainOptions{Force: true, Timeout: time.Minute}))
}
