package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/internal/pure/machine"
)

const (
	kindPod         = "Pod"
	kindDaemonSet   = "DaemonSet"
	kindReplicaSet  = "ReplicaSet"
	kindStatefulSet = "StatefulSet"
)

// BeginTrial notes a trial on the Node, so that it outlasts the run. With workloads it adds those that are Ready there.
func (c *Client) BeginTrial(ctx context.Context, node string, trial machine.Trial, workloads bool) (err error) {
	if workloads {
		if trial.Workloads, err = c.readyWorkloads(ctx, node); err != nil {
			return err
		}
	}
	text, err := json.Marshal(trial)
	if err != nil {
		return err
	}
	return c.editNode(ctx, node, func(node *corev1.Node) bool {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, machine.TrialAnnotation, string(text))
		return true
	})
}

// EndTrial takes the note away.
func (c *Client) EndTrial(ctx context.Context, node string) error {
	return c.editNode(ctx, node, func(node *corev1.Node) bool {
		delete(node.Annotations, machine.TrialAnnotation)
		return true
	})
}

func (c *Client) readyWorkloads(ctx context.Context, node string) ([]machine.Workload, error) {
	var workloads []machine.Workload
	unready := map[machine.Workload]int{}
	err := c.eachPod(ctx, onNode(node), func(pod *corev1.Pod) {
		switch w := workloadOf(pod); {
		case hasEnded(pod):
		case !isReady(pod):
			unready[w]++
		case !slices.Contains(workloads, w):
			workloads = append(workloads, w)
		}
	})
	for i := 0; i < len(workloads) && err == nil; i++ {
		workloads[i].Unready = unready[workloads[i]]
		workloads[i].Ready, _, err = c.replicas(ctx, workloads[i])
	}
	return workloads, err
}

func workloadOf(pod *corev1.Pod) machine.Workload {
	owner := metav1.GetControllerOf(pod)
	known := []string{kindDaemonSet, kindReplicaSet, kindStatefulSet}
	if owner != nil && owner.APIVersion == "apps/v1" && slices.Contains(known, owner.Kind) {
		return machine.Workload{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
	}
	return machine.Workload{Kind: kindPod, Namespace: pod.Namespace, Name: pod.Name}
}

// replicas counts a controller's pods. One that is gone, and a lone pod, want none.
func (c *Client) replicas(ctx context.Context, w machine.Workload) (ready, wanted int32, err error) {
	apps, options := c.api.AppsV1(), metav1.GetOptions{}
	switch w.Kind {
	case kindDaemonSet:
		set, failure := apps.DaemonSets(w.Namespace).Get(ctx, w.Name, options)
		if err = failure; err == nil {
			ready, wanted = set.Status.NumberReady, set.Status.DesiredNumberScheduled
		}
	case kindReplicaSet:
		set, failure := apps.ReplicaSets(w.Namespace).Get(ctx, w.Name, options)
		if err = failure; err == nil {
			ready, wanted = set.Status.ReadyReplicas, *set.Spec.Replicas
		}
	case kindStatefulSet:
		set, failure := apps.StatefulSets(w.Namespace).Get(ctx, w.Name, options)
		if err = failure; err == nil {
			ready, wanted = set.Status.ReadyReplicas, *set.Spec.Replicas
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return 0, 0, fmt.Errorf("reading %s %s/%s: %w", w.Kind, w.Namespace, w.Name, err)
	}
	return ready, wanted, nil
}

// ErrRejected means that waiting for a workload is pointless.
var ErrRejected = errors.New("the kubelet turns its new pods away")

// WorkloadsAreBack returns nil once each workload of a trial is as Ready as it was, on the node or elsewhere.
func (c *Client) WorkloadsAreBack(ctx context.Context, node string, trial machine.Trial, kubeletStart time.Time) error {
	pods := map[machine.Workload][]*corev1.Pod{}
	err := c.eachPod(ctx, onNode(node), func(pod *corev1.Pod) {
		pods[workloadOf(pod)] = append(pods[workloadOf(pod)], pod.DeepCopy())
	})
	if err != nil {
		return err
	}
	var missing []error
	for _, w := range trial.Workloads {
		here := localPods(pods[machine.Workload{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}])
		err := here.unready(w.Unready, trial.NewPods, kubeletStart)
		if err == nil {
			err = c.lacksPods(ctx, trial, w, here)
		}
		if err != nil {
			err = fmt.Errorf("%s %s/%s was Ready, and is not: %w", w.Kind, w.Namespace, w.Name, err)
			missing = append(missing, here.withRejection(err, kubeletStart))
		}
	}
	return errors.Join(missing...)
}

// localPods are those of one workload on one node.
type localPods []*corev1.Pod

// unready does not trust the status of a container that was stopped with the old kubelet.
func (pods localPods) unready(tolerated int, mustBeNew bool, kubeletStart time.Time) error {
	isOld := func(s corev1.ContainerStatus) bool {
		return mustBeNew && s.State.Running != nil && s.State.Running.StartedAt.Time.Before(kubeletStart)
	}
	for _, pod := range pods {
		if hasEnded(pod) || isReady(pod) && !slices.ContainsFunc(pod.Status.ContainerStatuses, isOld) {
			continue
		}
		if tolerated--; tolerated < 0 {
			return errors.New("pod " + pod.Name + " is not Ready" + whyWaiting(pod))
		}
	}
	return nil
}

// endedByKubelet leaves out a pod that has only met its own deadline.
func endedByKubelet(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" && pod.Status.Reason != "DeadlineExceeded"
}

// withRejection adds the kubelet's word on the newest pod that it ended, if there is one.
func (pods localPods) withRejection(err error, kubeletStart time.Time) error {
	ended := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !endedByKubelet(pod) })
	if len(ended) == 0 {
		return err
	}
	pod := slices.MaxFunc(ended, func(a, b *corev1.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	if pod.CreationTimestamp.After(kubeletStart) {
		return fmt.Errorf("%w; %w: %s", err, ErrRejected, pod.Status.Message)
	}
	return fmt.Errorf("%w; the kubelet ended %s: %s", err, pod.Name, pod.Status.Message)
}

func (c *Client) lacksPods(ctx context.Context, trial machine.Trial, w machine.Workload, here localPods) error {
	switch {
	case w.Kind == kindPod && !trial.Retried && slices.ContainsFunc(here, endedByKubelet):
		return errors.New("it has failed, and counts until it is deleted")
	case w.Kind == kindPod, w.Kind == kindDaemonSet && slices.ContainsFunc(here, func(pod *corev1.Pod) bool {
		return !hasEnded(pod)
	}):
		return nil
	}
	ready, wanted, err := c.replicas(ctx, w)
	switch {
	case err != nil:
		return err
	// Its count of Ready pods may be from before the one here was deleted.
	case w.Kind == kindDaemonSet && wanted > 0 && wanted >= w.Ready:
		return errors.New("it has no pod on the node")
	case ready < min(w.Ready, wanted):
		return fmt.Errorf("%d of its %d pods are", ready, wanted)
	}
	return nil
}
