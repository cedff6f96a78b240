package kube

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	dumpTimeout = 2 * time.Minute
	dumpPodLogs = 50
	dumpEvents  = 5000
)

// DumpOptions say how much a Dump takes.
type DumpOptions struct {
	LogLines int64
	// Workloads, such as "DaemonSet/kube-flannel", are those whose pods are taken whole, with their logs.
	// Other pods may show secrets that no filter knows, so they give only names and states.
	Workloads map[string]bool
	AllPods   bool
}

// Dump gives keep the Nodes, the pods and events of kube-system, and pods' logs as strings,
// each under a file name. It calls keep from several goroutines.
func (c *Client) Dump(ctx context.Context, o DumpOptions, keep func(name string, content any, err error)) {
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

	var pods, whole []corev1.Pod
	wholeObjects := map[string]bool{}
	maps.Copy(wholeObjects, o.Workloads)
	err = eachPage(ctx, core.Pods(metav1.NamespaceSystem).List, metav1.ListOptions{}, func(page *corev1.PodList) error {
		for _, p := range page.Items {
			p.ManagedFields, p.Annotations = nil, nil // annotations may repeat the environment
			if owner, workload := ownersOf(&p); o.AllPods || o.Workloads[workload] {
				pods, whole = append(pods, p), append(whole, p)
				wholeObjects["Pod/"+p.Name], wholeObjects[owner] = true, true
			} else {
				pods = append(pods, outline(&p))
			}
		}
		return nil
	})
	keep("pods.json", pods, err)

	events, err := core.Events(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{Limit: dumpEvents})
	if err == nil {
		for i := range events.Items {
			e := &events.Items[i]
			e.ManagedFields = nil
			if !o.AllPods && !wholeObjects[e.InvolvedObject.Kind+"/"+e.InvolvedObject.Name] {
				e.Message, e.Annotations = "", nil // a failed probe's output is quoted there
			}
		}
	}
	keep("events.json", events, err)
	c.dumpLogs(ctx, whole, o.LogLines, keep)
}

// ownersOf names a pod's controller and its workload, which differ for a Deployment.
func ownersOf(pod *corev1.Pod) (controller, workload string) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return "Pod/" + pod.Name, "Pod/" + pod.Name
	}
	controller = owner.Kind + "/" + owner.Name
	name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if owner.Kind == "ReplicaSet" && hashed {
		return controller, "Deployment/" + name
	}
	return controller, controller
}

// outline is a pod without any free text: even a container's status can quote its log.
func outline(pod *corev1.Pod) corev1.Pod {
	out := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: pod.Name, Namespace: pod.Namespace, OwnerReferences: pod.OwnerReferences,
			CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Spec:   corev1.PodSpec{NodeName: pod.Spec.NodeName},
		Status: *pod.Status.DeepCopy(),
	}
	status := &out.Status
	status.Message, status.EphemeralContainerStatuses = "", nil
	for i := range status.Conditions {
		status.Conditions[i].Message = ""
	}
	for _, container := range containerStatuses(&out) {
		for _, state := range []corev1.ContainerState{container.State, container.LastTerminationState} {
			if state.Waiting != nil {
				state.Waiting.Message = ""
			}
			if state.Terminated != nil {
				state.Terminated.Message = ""
			}
		}
	}
	return out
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
