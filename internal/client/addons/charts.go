package addons

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func workloadsIn(objects []*object) (refs []ref) {
	for _, o := range objects {
		if r := refOf(o); r.APIVersion == "apps/v1" && (r.isWorkload() || r.Kind == "StatefulSet") {
			refs = append(refs, r)
		}
	}
	return refs
}

// Survey names the workloads that do not exist, and says what the first that is not ready waits for.
func (c *Client) Survey(ctx context.Context, objects []*object) (missing []string, notReady string, _ error) {
	refs := workloadsIn(objects)
	pending, exists := make([]string, len(refs)), make([]bool, len(refs))
	err := each(refs, func(i int, r ref) error {
		live, err := c.get(ctx, &r)
		if exists[i] = live != nil; err == nil {
			pending[i], _, err = c.rolloutStatus(ctx, r, live)
		}
		return err
	})
	for i, r := range refs {
		if !exists[i] {
			missing = append(missing, r.String())
		}
	}
	return missing, cmp.Or(pending...), err
}

// AwaitWorkloads gives up early only on an image: many a program restarts until what it needs is up.
func (c *Client) AwaitWorkloads(ctx context.Context, objects []*object) error {
	failingSince := map[types.UID]time.Time{}
	for _, r := range workloadsIn(objects) {
		if err := c.await(ctx, r, lacksImage, failingSince); err != nil {
			return err
		}
	}
	return nil
}

func lacksImage(pod *corev1.Pod) bool {
	return slices.ContainsFunc(containersOf(pod), func(s corev1.ContainerStatus) bool {
		return s.State.Waiting != nil && strings.Contains(s.State.Waiting.Reason, "Image")
	})
}

// DiagnoseJobs describes the newest pod of each Job, on lines of their own.
func (c *Client) DiagnoseJobs(ctx context.Context, objects []*object) (text string) {
	for _, o := range objects {
		if o.GetKind() != "Job" {
			continue
		}
		pods, err := c.core.Pods(o.GetNamespace()).List(ctx,
			metav1.ListOptions{LabelSelector: "job-name=" + o.GetName()})
		if err != nil || len(pods.Items) == 0 {
			text += c.lastWarning(ctx, o.GetNamespace(), o.GetName())
			continue
		}
		newest := slices.MaxFunc(pods.Items, func(a, b corev1.Pod) int {
			return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
		})
		text += "\n" + c.diagnose(ctx, &newest)
	}
	return c.Redact(text)
}
