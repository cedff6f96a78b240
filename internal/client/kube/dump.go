package kube

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	dumpTimeout = 2 * time.Minute
	dumpPodLogs = 50
	dumpEvents  = 5000
)

// Dump gives keep the Nodes, the pods and events of kube-system, and those pods' logs as strings,
// each under a file name. It calls keep from several goroutines.
func (c *Client) Dump(ctx context.Context, logLines int64, keep func(name string, content any, err error)) {
	ctx, cancel := context.WithTimeout(ctx, dumpTimeout)
	defer cancel()
	core := c.api.CoreV1()
	var nodes []corev1.Node
	err := eachPage(ctx, core.Nodes().List, metav1.ListOptions{}, func(page *corev1.NodeList) error {
		for _, n := range page.Items {
			n.ManagedFields, n.Status.Images = nil, nil
			delete(n.Annotations, corev1.LastAppliedConfigAnnotation)
			nodes = append(nodes, n)
		}
		return nil
	})
	keep("nodes.json", nodes, err)

	var pods []corev1.Pod
	err = eachPage(ctx, core.Pods(metav1.NamespaceSystem).List, metav1.ListOptions{}, func(page *corev1.PodList) error {
		for _, p := range page.Items {
			p.ManagedFields, p.Annotations = nil, nil // annotations may repeat the environment
			pods = append(pods, p)
		}
		return nil
	})
	keep("pods.json", pods, err)

	events, err := core.Events(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{Limit: dumpEvents})
	if err == nil {
		for i := range events.Items {
			events.Items[i].ManagedFields = nil
		}
	}
	keep("events.json", events, err)
	c.dumpLogs(ctx, pods, logLines, keep)
}

// dumpLogs takes the pods that are in trouble first.
func (c *Client) dumpLogs(ctx context.Context, pods []corev1.Pod, lines int64, keep func(string, any, error)) {
	rank := func(p corev1.Pod) int {
		for _, status := range p.Status.ContainerStatuses {
			if !status.Ready || status.RestartCount > 0 {
				return 0
			}
		}
		return 1
	}
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return rank(a) - rank(b) })
	var group errgroup.Group
	group.SetLimit(10)
	for _, pod := range pods[:min(len(pods), dumpPodLogs)] {
		for _, container := range containerStatuses(&pod) {
			if container.State.Waiting != nil && container.RestartCount == 0 {
				continue
			}
			group.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
				defer cancel()
				options := &corev1.PodLogOptions{
					Container: container.Name, TailLines: &lines, LimitBytes: new(int64(1 << 20)),
				}
				log, err := c.api.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).Do(ctx).Raw()
				keep("logs/"+pod.Name+"_"+container.Name+".log", string(log), err)
				return nil
			})
		}
	}
	_ = group.Wait() // keep is given each failure
}
