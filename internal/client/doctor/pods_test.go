package doctor

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"rke/internal/tools/apitest"
)

func TestPodsAreAdmittedAsRestrictedAndDeleted(t *testing.T) {
	ctx, api := t.Context(), kubernetes.NewForConfigOrDie(apitest.Start(t))
	const restricted = `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`
	namespaces := api.CoreV1().Namespaces()
	_, err := namespaces.Patch(ctx, namespace, types.MergePatchType, []byte(restricted), metav1.PatchOptions{})
	if err != nil {
		t.Fatal(err)
	}
	// No kubelet runs, so the pods never start.
	checks, err := Run(ctx, api, Options{Image: "busybox", Nodes: []string{"a", "b"}, Wait: 3 * time.Second})
	if err != nil || len(checks) != 2 || checks[1].OK ||
		!strings.Contains(checks[1].Detail, "the kubelet has said nothing") {
		t.Errorf("got %+v, %v", checks, err)
	}
	if pods, err := api.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{}); err != nil || len(pods.Items) > 0 {
		t.Errorf("pods are left: %v, %v", pods, err)
	}
	services, err := api.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
	if err != nil || len(services.Items) > 0 {
		t.Errorf("Services are left: %v, %v", services, err)
	}
}
