package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SomeNetworkPolicies names the first few, and says whether there are more.
func (c *Client) SomeNetworkPolicies(ctx context.Context) (names []string, more bool, _ error) {
	const few = 5
	list, err := c.api.NetworkingV1().NetworkPolicies(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: few})
	if err != nil {
		return nil, false, fmt.Errorf("listing NetworkPolicies: %w", err)
	}
	for i := range list.Items {
		names = append(names, nameOf(&list.Items[i]))
	}
	return names, list.Continue != "", nil
}
