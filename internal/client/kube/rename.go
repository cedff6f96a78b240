package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RenameNode replaces a Node whose kubelet and pods are stopped by one of another name, with the same pod
// range, labels, taints and cordon. The old one goes first, since its deletion releases the range whoever holds it.
func (c *Client) RenameNode(ctx context.Context, from, to string) error {
	nodes := c.api.CoreV1().Nodes()
	old, err := nodes.Get(ctx, from, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading node %s: %w", from, err)
	}
	// Each request is repeated by itself: once the old Node is gone, only this call knows its range.
	err = RetryTransient(ctx, func(ctx context.Context) error { return c.DeleteNode(ctx, from) })
	if err != nil {
		return err
	}
	return RetryTransient(ctx, func(ctx context.Context) error {
		_, err := nodes.Create(ctx, renamed(old, to), metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("making node %s: %w", to, err)
		}
		return nil
	})
}

// renamed leaves out what the kubelet, the network plugin and the controllers will say of the new Node themselves.
func renamed(old *corev1.Node, name string) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: old.Labels, Annotations: old.Annotations}, Spec: old.Spec,
	}
	node = node.DeepCopy()
	delete(node.Labels, corev1.LabelHostname)
	maps.DeleteFunc(node.Annotations, func(key, _ string) bool {
		return !strings.HasPrefix(key, "rke.io/") && !strings.HasPrefix(key, "rke.cattle.io/") &&
			!strings.HasSuffix(key, "/public-ip-overwrite")
	})
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return strings.HasPrefix(t.Key, "node.kubernetes.io/")
	})
	return node
}
