package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RestartNetwork deletes the node's pods of flannel or Canal, which announce its address only as they start.
func (c *Client) RestartNetwork(ctx context.Context, node string) error {
	err := c.api.CoreV1().Pods(metav1.NamespaceSystem).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{
		LabelSelector: "k8s-app in (flannel, canal)", FieldSelector: onNode(node),
	})
	if err != nil {
		return fmt.Errorf("deleting the network's pod on node %s: %w", node, err)
	}
	return nil
}

// FlannelUsesNodeIP reports whether flannel, as it is in the cluster, announces the address of each Node.
// A hand edit, an override or another manifest may have chosen otherwise.
func (c *Client) FlannelUsesNodeIP(ctx context.Context) (bool, error) {
	sets, err := c.api.AppsV1().DaemonSets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, fmt.Errorf("listing DaemonSets: %w", err)
	}
	return slices.ContainsFunc(sets.Items, func(set appsv1.DaemonSet) bool {
		return slices.ContainsFunc(set.Spec.Template.Spec.Containers, announcesNodeIP)
	}), nil
}

func announcesNodeIP(c corev1.Container) bool {
	var choices []string
	for _, arg := range slices.Concat(c.Command, c.Args) {
		if flag := strings.TrimLeft(arg, "-"); strings.HasPrefix(flag, "iface") || strings.HasPrefix(flag, "public-ip") {
			choices = append(choices, flag)
		}
	}
	nodeIP := map[string]bool{}
	for _, v := range c.Env {
		if from := v.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "status.hostIP" {
			nodeIP[v.Name], nodeIP["iface=$("+v.Name+")"] = true, true
		}
		if strings.HasPrefix(v.Name, "FLANNELD_IFACE") || strings.HasPrefix(v.Name, "FLANNELD_PUBLIC_IP") {
			choices = append(choices, v.Name)
		}
	}
	return c.Name == "kube-flannel" && len(choices) == 1 && nodeIP[choices[0]]
}
