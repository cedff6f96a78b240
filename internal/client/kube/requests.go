package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"rke/internal/pure/machine"
)

// Requests sums up, for each of these nodes, what its kubelet has to find room for as it starts.
func (c *Client) Requests(ctx context.Context, nodes []string) (map[string]machine.Requests, error) {
	sums := map[string]machine.Requests{}
	for _, name := range nodes {
		sums[name] = machine.Requests{}
	}
	selector := ""
	switch len(nodes) {
	case 0:
		return nil, nil
	case 1:
		selector = onNode(nodes[0])
	}
	return sums, c.eachPod(ctx, selector, func(pod *corev1.Pod) {
		sum, phase := sums[pod.Spec.NodeName], pod.Status.Phase
		if sum == nil || phase == corev1.PodSucceeded || phase == corev1.PodFailed {
			return
		}
		for name, quantity := range resource.PodRequests(pod, resource.PodResourcesOptions{UseStatusResources: true}) {
			sum[string(name)] += quantity.AsApproximateFloat64()
		}
	})
}
