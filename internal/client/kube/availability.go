package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// API is the typed client, for work that belongs to another package.
func (c *Client) API() kubernetes.Interface { return c.api }

// WorkloadProblems has an entry for each Deployment and DaemonSet, by name. It is empty if all its pods are available.
func (c *Client) WorkloadProblems(ctx context.Context, namespaces ...string) (map[string]string, error) {
	problems := map[string]string{}
	note := func(name string, available, wanted int32) {
		if problems[name] = ""; available < wanted {
			problems[name] = fmt.Sprintf("%s has %d of %d pods available", name, available, wanted)
		}
	}
	for _, namespace := range namespaces {
		deployments, err := c.api.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, d := range deployments.Items {
			note(d.Name, d.Status.AvailableReplicas, *d.Spec.Replicas)
		}
		sets, err := c.api.AppsV1().DaemonSets(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, d := range sets.Items {
			note(d.Name, d.Status.NumberAvailable, d.Status.DesiredNumberScheduled)
		}
	}
	return problems, nil
}
