package kube

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"rke/internal/tools/apitest"
)

// TestAgainstAnAPIServer shares one server, which takes seconds to start.
func TestAgainstAnAPIServer(t *testing.T) {
	config := apitest.Start(t)
	c := &Client{api: kubernetes.NewForConfigOrDie(config), config: config}
	for _, test := range []struct {
		name string
		run  func(*testing.T, *Client)
	}{
		{"nodes", testNodes},
		{"sync node", testSyncNode},
		{"drain waits for the pods", testDrainWaits},
		{"drain of an unready node", testDrainUnready},
		{"drain blocked by a budget", testDrainBlocked},
		{"drain refused by its options", testDrainRefused},
		{"rewrite names a failure", testRewriteFailure},
		{"RKE1 state", testRKE1State},
		{"pods started before", testPodsStartedBefore},
		{"root CA published", testRootCAPublished},
		{"Helm releases", testHelmReleases},
		{"needs", testNeeds},
		{"restart in place", testRestartInPlace},
		{"withdraw Docker's pods", testWithdrawDockerPods},
		{"network moved", testNetworkMoved},
		{"occupants", testOccupants},
		{"trial", testTrial},
		{"rename", testRename},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, c) })
	}
}

func TestOpenUsesOnlyTheGivenDial(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://127.0.0.1:1")
	c := must(Open(func(_ context.Context, _, address string) (net.Conn, error) {
		return nil, errors.New("dialled " + address)
	}, "https://api.invalid:6443", nil))
	_, _, err := c.Node(t.Context(), "a")
	wantError(t, err, "dialled api.invalid:6443")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func wantList(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func create[T any](t *testing.T, call func(context.Context, T, metav1.CreateOptions) (T, error), object T) T {
	t.Helper()
	created, err := call(t.Context(), object, metav1.CreateOptions{})
	check(t, err)
	return created
}

// addPod makes a running pod, as a ReplicaSet and a kubelet would.
func addPod(t *testing.T, c *Client, name, node string, edit func(*corev1.Pod)) {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, UID: "1", Controller: new(true)},
			}},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: name + ":1"}}},
		Status: corev1.PodStatus{
			Phase:      corev1.PodRunning,
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
	if edit != nil {
		edit(pod)
	}
	pods := c.api.CoreV1().Pods("default")
	created := create(t, pods.Create, pod.DeepCopy())
	pod.Status.QOSClass = created.Status.QOSClass
	created.Status = pod.Status
	must(pods.UpdateStatus(t.Context(), created, metav1.UpdateOptions{}))
}
