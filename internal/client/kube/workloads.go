package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DaemonSetImage returns the image of one container of a DaemonSet, or "" if there is none.
func (c *Client) DaemonSetImage(ctx context.Context, namespace, name, container string) (string, error) {
	set, err := c.api.AppsV1().DaemonSets(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("reading DaemonSet %s/%s: %w", namespace, name, err)
	}
	for _, each := range set.Spec.Template.Spec.Containers {
		if each.Name == container || container == "" {
			return each.Image, nil
		}
	}
	return "", nil
}

var networkApps = []string{"flannel", "canal", "calico-node", "cilium"}

func isNetworkPod(pod *corev1.Pod) bool {
	return pod.Namespace == metav1.NamespaceSystem && slices.Contains(networkApps, pod.Labels["k8s-app"])
}

// NetworkMoved returns nil once the network plugin's pods on a node are ready under containerd.
// The Node's own readiness does not show that: the plugin's files outlive its pods.
func (c *Client) NetworkMoved(ctx context.Context, node string) error {
	pods, err := c.api.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
		LabelSelector: "k8s-app in (" + strings.Join(networkApps, ", ") + ")",
		FieldSelector: onNode(node),
	})
	if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	var waits []error
	for i := range pods.Items {
		if pod := &pods.Items[i]; !readyUnderContainerd(pod) {
			waits = append(waits, fmt.Errorf("pod %s is not ready under containerd%s", nameOf(pod), whyWaiting(pod)))
		}
	}
	return errors.Join(waits...)
}

func readyUnderContainerd(pod *corev1.Pod) bool {
	statuses := pod.Status.ContainerStatuses
	return len(statuses) > 0 && !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool {
		return !s.Ready || !strings.HasPrefix(s.ContainerID, "containerd://")
	})
}

func whyWaiting(pod *corev1.Pod) string {
	for _, status := range containerStatuses(pod) {
		if waiting := status.State.Waiting; waiting != nil && waiting.Message != "" {
			return ": " + waiting.Message
		}
	}
	return ""
}
