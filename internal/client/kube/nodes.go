package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

// Nodes returns every node by name.
func (c *Client) Nodes(ctx context.Context) (map[string]machine.Node, error) {
	nodes := map[string]machine.Node{}
	options := metav1.ListOptions{}
	err := eachPage(ctx, c.api.CoreV1().Nodes().List, options, func(page *corev1.NodeList) error {
		for i := range page.Items {
			nodes[page.Items[i].Name] = summarise(&page.Items[i])
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	return nodes, nil
}

// Node returns one node, and whether it is registered.
func (c *Client) Node(ctx context.Context, name string) (machine.Node, bool, error) {
	node, err := c.api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return machine.Node{}, false, nil
	}
	if err != nil {
		return machine.Node{}, false, fmt.Errorf("reading node %s: %w", name, err)
	}
	return summarise(node), true, nil
}

func summarise(node *corev1.Node) machine.Node {
	n := machine.Node{
		NodeMeta:       machine.NodeMeta{Labels: node.Labels, Annotations: node.Annotations},
		Name:           node.Name,
		NotReadyReason: "the kubelet has not reported yet",
		KubeletVersion: node.Status.NodeInfo.KubeletVersion,
		Runtime:        node.Status.NodeInfo.ContainerRuntimeVersion,
		Cordoned:       node.Spec.Unschedulable,
		CordonedByUs:   node.Spec.Unschedulable && metav1.HasAnnotation(node.ObjectMeta, machine.CordonAnnotation),
		Cores:          int(node.Status.Capacity.Cpu().Value()),
	}
	for _, t := range node.Spec.Taints {
		n.Taints = append(n.Taints, plainTaint(t))
	}
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			n.InternalIPs = append(n.InternalIPs, address.Address)
		}
	}
	if text, onTrial := node.Annotations[machine.TrialAnnotation]; onTrial {
		n.Trial = &machine.Trial{}
		_ = json.Unmarshal([]byte(text), n.Trial) // a damaged one still has the node checked
	}
	for _, condition := range node.Status.Conditions {
		if isPressure(condition) {
			n.Pressure = strings.TrimPrefix(n.Pressure+" and "+string(condition.Type), " and ")
		}
		if condition.Type != corev1.NodeReady {
			continue
		}
		n.Ready = condition.Status == corev1.ConditionTrue
		n.Heartbeat, n.NotReadyReason = condition.LastHeartbeatTime.Time, ""
		if !n.Ready {
			n.NotReadyReason = condition.Reason + ": " + condition.Message
		}
	}
	return n
}

func isPressure(c corev1.NodeCondition) bool {
	kinds := []corev1.NodeConditionType{corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure}
	return c.Status == corev1.ConditionTrue && slices.Contains(kinds, c.Type)
}

func plainTaint(t corev1.Taint) machine.Taint {
	return machine.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)}
}

// SyncNode sets the node's labels, annotations and taints.
// It removes only role labels and taints, and those that it set earlier.
func (c *Client) SyncNode(ctx context.Context, name string, want machine.NodeMeta) error {
	err := c.editNode(ctx, name, func(node *corev1.Node) bool {
		have := summarise(node)
		if have.Matches(want) {
			return false
		}
		next := have.With(want)
		node.Labels, node.Annotations = next.Labels, next.Annotations
		node.Spec.Taints = apiTaints(next.Taints, node.Spec.Taints)
		return true
	})
	if err != nil {
		return fmt.Errorf("setting the labels and taints of node %s: %w", name, err)
	}
	return nil
}

// apiTaints reuses existing taints, whose TimeAdded the eviction timers count from.
func apiTaints(want []machine.Taint, existing []corev1.Taint) []corev1.Taint {
	var taints []corev1.Taint
	for _, t := range want {
		if i := slices.IndexFunc(existing, func(e corev1.Taint) bool { return plainTaint(e) == t }); i >= 0 {
			taints = append(taints, existing[i])
		} else {
			taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
		}
	}
	return taints
}

// cordon marks the cordon as rke's, unless the operator's is already there.
func (c *Client) cordon(ctx context.Context, name string) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		if node.Spec.Unschedulable {
			return false
		}
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, machine.CordonAnnotation, "true")
		return true
	})
}

// Uncordon lifts rke's own cordon, and leaves the operator's.
func (c *Client) Uncordon(ctx context.Context, name string) error {
	err := c.editNode(ctx, name, func(node *corev1.Node) bool {
		if !metav1.HasAnnotation(node.ObjectMeta, machine.CordonAnnotation) {
			return false
		}
		node.Spec.Unschedulable = false
		delete(node.Annotations, machine.CordonAnnotation)
		return true
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("uncordoning node %s: %w", name, err)
	}
	return nil
}

// DeleteNode removes the Node object. An absent one is fine.
func (c *Client) DeleteNode(ctx context.Context, name string) error {
	err := c.api.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting node %s: %w", name, err)
	}
	return c.deletePodsOn(ctx, name)
}

// deletePodsOn does at once what the pod collector would do a minute after their node is gone.
func (c *Client) deletePodsOn(ctx context.Context, node string) error {
	pods, err := c.api.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: onNode(node)})
	if err != nil {
		return fmt.Errorf("listing the pods of node %s: %w", node, err)
	}
	for _, pod := range pods.Items {
		now := metav1.NewPreconditionDeleteOptions(string(pod.UID))
		now.GracePeriodSeconds = new(int64(0))
		err := c.api.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *now)
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting pod %s/%s of node %s: %w", pod.Namespace, pod.Name, node, err)
		}
	}
	return nil
}

// editNode saves the node if edit changed it, and starts again when another writer came first.
func (c *Client) editNode(ctx context.Context, name string, edit func(*corev1.Node) (changed bool)) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	nodes := c.api.CoreV1().Nodes()
	return retry.Until(ctx, 20*time.Millisecond, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err == nil && edit(node) {
			_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		}
		if err != nil && !apierrors.IsConflict(err) {
			return retry.Fatal(err)
		}
		return err
	})
}
