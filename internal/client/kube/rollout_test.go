package kube

import (
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/internal/pure/machine"
)

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func addBudget(t *testing.T, c *Client, app string, expected, desired, allowed int32) {
	budgets := c.api.PolicyV1().PodDisruptionBudgets("default")
	budget := create(t, budgets.Create, &policyv1.PodDisruptionBudget{
		ObjectMeta: named("keep-" + app), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selecting(app)},
	})
	budget.Status = policyv1.PodDisruptionBudgetStatus{
		ExpectedPods: expected, DesiredHealthy: desired, DisruptionsAllowed: allowed,
	}
	must(budgets.UpdateStatus(t.Context(), budget, metav1.UpdateOptions{}))
}

func ofDaemonSet(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = kindDaemonSet }

func testOccupants(t *testing.T, c *Client) {
	for name, edit := range map[string]func(*corev1.Pod){
		"o-strict": nil, "o-spent": nil, "o-free": nil, "o-agent": ofDaemonSet,
		"o-unready": func(pod *corev1.Pod) { pod.Status.Conditions = nil },
		"o-bare":    func(pod *corev1.Pod) { pod.OwnerReferences = nil },
		"o-done":    func(pod *corev1.Pod) { pod.OwnerReferences, pod.Status.Phase = nil, corev1.PodSucceeded },
		"o-cache": func(pod *corev1.Pod) {
			scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
			pod.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: scratch}}
		},
	} {
		addPod(t, c, name, "occupied", edit)
	}
	addBudget(t, c, "o-strict", 1, 1, 0)
	addBudget(t, c, "o-unready", 1, 1, 0)
	addBudget(t, c, "o-agent", 1, 1, 0)
	addBudget(t, c, "o-spent", 3, 2, 0)
	addBudget(t, c, "o-free", 3, 2, 1)

	found := must(c.Occupants(t.Context(), []string{"occupied", "vacant"}))["occupied"]
	wantList(t, found.Protected, "default/o-strict (budget keep-o-strict)")
	wantList(t, found.Held, "default/o-spent (budget keep-o-spent)")
	wantList(t, found.Unmanaged, "default/o-bare")
	wantList(t, found.WithLocalData, "default/o-cache")
	wantList(t, found.OfDaemonSets, "default/o-agent")
}

func testTrial(t *testing.T, c *Client) {
	const node = "tried"
	ctx, pods, started := t.Context(), c.api.CoreV1().Pods("default"), time.Now().Add(-time.Minute)
	template := func(app string) corev1.PodTemplateSpec {
		return corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "main:1"}}},
		}
	}
	replicaSets, daemonSets := c.api.AppsV1().ReplicaSets("default"), c.api.AppsV1().DaemonSets("default")
	web := create(t, replicaSets.Create, &appsv1.ReplicaSet{ObjectMeta: named("t-web"), Spec: appsv1.ReplicaSetSpec{
		Replicas: new(int32(3)), Selector: selecting("t-web"), Template: template("t-web"),
	}})
	setReady := func(ready int32) {
		web.Status.Replicas, web.Status.ReadyReplicas = 3, ready
		web = must(replicaSets.UpdateStatus(ctx, web, metav1.UpdateOptions{}))
	}
	agent := create(t, daemonSets.Create, &appsv1.DaemonSet{ObjectMeta: named("t-agent"), Spec: appsv1.DaemonSetSpec{
		Selector: selecting("t-agent"), Template: template("t-agent"),
	}})
	agent.Status.DesiredNumberScheduled, agent.Status.NumberReady = 2, 2
	must(daemonSets.UpdateStatus(ctx, agent, metav1.UpdateOptions{}))
	remove := func(name string) { check(t, pods.Delete(ctx, name, *metav1.NewDeleteOptions(0))) }

	addNode(t, c, node, corev1.ConditionTrue)
	setReady(2)
	addPod(t, c, "t-web", node, nil)
	addPod(t, c, "t-standby", node, func(pod *corev1.Pod) {
		pod.OwnerReferences[0].Name, pod.Status.Conditions = "t-web", nil
	})
	addPod(t, c, "t-broken", node, func(pod *corev1.Pod) { pod.Status.Conditions = nil })
	addPod(t, c, "t-agent", node, func(pod *corev1.Pod) {
		ofDaemonSet(pod)
		running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(started.Add(-time.Hour))}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{
			{Name: "main", State: corev1.ContainerState{Running: running}},
		}
	})
	check(t, c.BeginTrial(ctx, node, machine.Trial{Seconds: 3}, true))
	trial := *nodeOf(t, c, node).Trial
	back := func() error { return c.WorkloadsAreBack(ctx, node, trial, started) }
	check(t, back())

	trial.NewPods = true
	wantError(t, back(), "DaemonSet default/t-agent was Ready", "pod t-agent is not Ready")
	trial.NewPods = false

	remove("t-web")
	setReady(1)
	wantError(t, back(), "ReplicaSet default/t-web was Ready", "1 of its 3 pods")
	setReady(2) // elsewhere, and no more than before
	check(t, back())

	remove("t-agent")
	wantError(t, back(), "it has no pod on the node")
	addPod(t, c, "t-agent", node, func(pod *corev1.Pod) {
		ofDaemonSet(pod)
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfpods", Message: "no room"}
	})
	if wantError(t, back(), "no room"); !errors.Is(back(), ErrRejected) {
		t.Error("a new pod that the kubelet turned away is waited for")
	}
	check(t, daemonSets.Delete(ctx, "t-agent", metav1.DeleteOptions{}))
	check(t, back())

	if check(t, c.EndTrial(ctx, node)); nodeOf(t, c, node).Trial != nil {
		t.Error("the trial did not end")
	}
}

func testRename(t *testing.T, c *Client) {
	nodes := c.api.CoreV1().Nodes()
	create(t, nodes.Create, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: "before", Labels: map[string]string{corev1.LabelHostname: "before", "zone": "a"},
			Annotations: map[string]string{machine.CordonAnnotation: "true", "csi.example/id": "before"},
		},
		Spec: corev1.NodeSpec{
			PodCIDR: "10.42.7.0/24", Unschedulable: true,
			Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}},
		},
	})
	for range 2 {
		check(t, c.RenameNode(t.Context(), "before", "after"))
	}
	if _, exists, err := c.Node(t.Context(), "before"); exists || err != nil {
		t.Errorf("the old Node is still there (%v)", err)
	}
	got := must(nodes.Get(t.Context(), "after", metav1.GetOptions{}))
	if got.Spec.PodCIDR != "10.42.7.0/24" || len(got.Labels) != 1 || got.Labels["zone"] != "a" ||
		got.Spec.Taints[0].Key != "gpu" || len(got.Annotations) != 1 || !summarise(got).CordonedByUs {
		t.Errorf("the new Node is %+v with %+v", got.ObjectMeta, got.Spec)
	}
}

func TestATrialAsksForNoMoreThanWasThere(t *testing.T) {
	ready := &corev1.Pod{ObjectMeta: named("active"), Status: corev1.PodStatus{
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}}
	standby := &corev1.Pod{ObjectMeta: named("standby")}
	check(t, localPods{standby, ready}.unready(1, false, time.Now()))
	wantError(t, localPods{standby, ready}.unready(0, false, time.Now()), "pod standby is not Ready")
	wantError(t, localPods{standby, standby}.unready(1, false, time.Now()), "is not Ready")
}

func TestALonePodThatFailedOnTrial(t *testing.T) {
	lacks := func(reason string, trial machine.Trial) error {
		pod := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: reason}}
		return new(Client).lacksPods(t.Context(), trial, machine.Workload{Kind: kindPod}, localPods{pod})
	}
	wantError(t, lacks("Evicted", machine.Trial{}), "it has failed")
	check(t, lacks("Evicted", machine.Trial{Retried: true}))
	check(t, lacks("DeadlineExceeded", machine.Trial{}))
}
