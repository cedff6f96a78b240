package addons

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"rke/internal/tools/retry"
	"rke/templates"
)

// Await waits until the workloads of a system add-on are ready. When ctx's deadline passes, or a pod keeps failing,
// the error names the pod, its last warning and its last log lines.
func (c *Client) Await(ctx context.Context, addon templates.Addon) error {
	if addon.User {
		return nil
	}
	failingSince := map[types.UID]time.Time{}
	for _, o := range addon.Objects {
		if r := refOf(o); r.isWorkload() {
			if err := c.await(ctx, r, isFailing, failingSince); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Client) await(
	ctx context.Context, r ref, hopeless func(*corev1.Pod) bool, failingSince map[types.UID]time.Time,
) error {
	return c.awaitPods(ctx, r, hopeless, failingSince, func() (string, []*corev1.Pod, error) {
		live, err := c.get(ctx, &r)
		if err != nil {
			return "", nil, err
		}
		return c.rolloutStatus(ctx, r, live)
	})
}

// awaitPods waits until status has nothing pending, or one of its pods has been hopeless for a while.
func (c *Client) awaitPods(
	ctx context.Context, r ref, hopeless func(*corev1.Pod) bool, failingSince map[types.UID]time.Time,
	status func() (pending string, unready []*corev1.Pod, err error),
) error {
	var suspect *corev1.Pod
	err := retry.Until(ctx, poll, func() error {
		pending, unready, err := status()
		if err != nil || pending == "" {
			return err
		}
		suspect = nil
		for _, pod := range unready {
			if suspect == nil || isFailing(pod) {
				suspect = pod
			}
			if !hopeless(pod) {
				continue
			}
			if since, seen := failingSince[pod.UID]; !seen {
				failingSince[pod.UID] = time.Now()
			} else if time.Since(since) >= c.grace {
				return retry.Fatal(errors.New(pending))
			}
		}
		return errors.New(pending)
	})
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if suspect == nil {
		return fmt.Errorf("%w%s", err, c.Redact(c.lastWarning(ctx, r.Namespace, r.Name)))
	}
	return fmt.Errorf("%w\n%s", err, c.Redact(c.diagnose(ctx, suspect)))
}

// rollout is what DaemonSets, Deployments and StatefulSets have in common.
type rollout struct {
	selector                   *metav1.LabelSelector
	seen                       bool // the controller has read the latest spec
	wanted, updated, available int32
	surplus                    bool // old pods still count as available
}

func rolloutOf(live *object) (rollout, error) {
	if live.GetKind() == "DaemonSet" {
		var d appsv1.DaemonSet
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &d)
		r := rollout{
			selector:  d.Spec.Selector,
			seen:      d.Status.ObservedGeneration >= d.Generation,
			wanted:    d.Status.DesiredNumberScheduled,
			updated:   d.Status.UpdatedNumberScheduled,
			available: d.Status.NumberAvailable,
		}
		if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			r.updated = r.wanted
		}
		return r, err
	}
	if live.GetKind() == "StatefulSet" {
		return rolloutOfStatefulSet(live)
	}
	var d appsv1.Deployment
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &d); err != nil {
		return rollout{}, err
	}
	r := rollout{
		selector:  d.Spec.Selector,
		seen:      d.Status.ObservedGeneration >= d.Generation,
		wanted:    *d.Spec.Replicas,
		updated:   d.Status.UpdatedReplicas,
		available: d.Status.AvailableReplicas,
		surplus:   d.Status.Replicas > d.Status.UpdatedReplicas,
	}
	if d.Spec.Paused {
		r.updated, r.surplus = r.wanted, false
	}
	return r, nil
}

func rolloutOfStatefulSet(live *object) (rollout, error) {
	var s appsv1.StatefulSet
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &s); err != nil {
		return rollout{}, err
	}
	r := rollout{
		selector:  s.Spec.Selector,
		seen:      s.Status.ObservedGeneration >= s.Generation,
		wanted:    *s.Spec.Replicas,
		updated:   s.Status.UpdatedReplicas,
		available: s.Status.AvailableReplicas,
	}
	if strategy := s.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		r.updated = r.wanted
	} else if strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil {
		r.updated += *strategy.RollingUpdate.Partition
	}
	return r, nil
}

// rolloutStatus says what a workload still waits for, if anything, and lists its pods that are not ready.
func (c *Client) rolloutStatus(
	ctx context.Context, r ref, live *object,
) (pending string, unready []*corev1.Pod, err error) {
	if live == nil {
		return r.String() + " does not exist", nil, nil
	}
	state, err := rolloutOf(live)
	switch {
	case err != nil:
		return "", nil, fmt.Errorf("reading %s: %w", r, err)
	case !state.seen:
		return r.String() + " has not been seen by kube-controller-manager yet", nil, nil
	case state.updated >= state.wanted && state.available >= state.wanted && !state.surplus:
		return "", nil, nil
	}
	options := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(state.selector), ResourceVersion: "0"}
	pods, err := c.core.Pods(r.Namespace).List(ctx, options)
	if err != nil {
		return "", nil, fmt.Errorf("listing the pods of %s: %w", r, err)
	}
	var ready, ignored int32
	for i := range pods.Items {
		switch pod := &pods.Items[i]; {
		case pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded:
		case c.Ignore != nil && c.Ignore(nodeOf(pod)):
			ignored++
		case pod.DeletionTimestamp != nil:
		case podReady(pod):
			ready++
		default:
			unready = append(unready, pod)
		}
	}
	// A host that is down can use up maxUnavailable and so hold the rollout: then old pods that serve must do.
	if ignored > 0 && len(unready) == 0 && ready+ignored >= state.wanted {
		return "", nil, nil
	}
	pending = fmt.Sprintf("%s has %d of %d pods ready and %d up to date",
		r, state.available, state.wanted, state.updated)
	return pending, unready, nil
}

// nodeOf also knows the node of a DaemonSet's pod that is not scheduled yet.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil {
		return pod.Spec.NodeName
	}
	if required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		for _, term := range required.NodeSelectorTerms {
			if len(term.MatchFields) == 1 && len(term.MatchFields[0].Values) == 1 {
				return term.MatchFields[0].Values[0]
			}
		}
	}
	return ""
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func containersOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func isFailing(pod *corev1.Pod) bool {
	return slices.ContainsFunc(containersOf(pod), func(s corev1.ContainerStatus) bool {
		if s.State.Waiting == nil {
			return false
		}
		switch s.State.Waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName",
			"CreateContainerConfigError", "CreateContainerError":
			return true
		}
		return s.State.Waiting.Reason == "CrashLoopBackOff" && s.RestartCount >= 2
	})
}

func (c *Client) diagnose(ctx context.Context, pod *corev1.Pod) string {
	text := fmt.Sprintf("pod %s/%s is %s", pod.Namespace, pod.Name, pod.Status.Phase)
	if pod.Spec.NodeName != "" {
		text += " on " + pod.Spec.NodeName
	}
	text += c.lastWarning(ctx, pod.Namespace, pod.Name)
	containers := containersOf(pod)
	i := slices.IndexFunc(containers, func(s corev1.ContainerStatus) bool { return !s.Ready })
	if i < 0 {
		return text
	}
	container := containers[i]
	if waiting := container.State.Waiting; waiting != nil {
		text += strings.TrimRight("\ncontainer "+container.Name+": "+waiting.Reason+": "+waiting.Message, ": ")
		if container.RestartCount == 0 {
			return text
		}
	}
	log, err := c.core.Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{
		Container: container.Name, TailLines: new(int64(10)), LimitBytes: new(int64(4096)),
	}).DoRaw(ctx)
	if err != nil {
		return text + "\nits log cannot be read: " + err.Error()
	}
	return text + "\nits log ends:\n  " + strings.ReplaceAll(strings.TrimSpace(string(log)), "\n", "\n  ")
}

func (c *Client) lastWarning(ctx context.Context, namespace, name string) string {
	options := metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + name}
	events, err := c.core.Events(namespace).List(ctx, options)
	if err != nil {
		return "\nits events cannot be read: " + err.Error()
	}
	if len(events.Items) == 0 {
		return ""
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int {
		return a.LastTimestamp.Compare(b.LastTimestamp.Time)
	})
	return fmt.Sprintf("\nlast warning: %s: %s", last.Reason, last.Message)
}
