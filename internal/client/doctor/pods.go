package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"rke/internal/tools/retry"
)

const (
	namespace = "kube-system"
	port      = 8080
	runLabel  = "rke.io/doctor"
	roleLabel = "rke.io/doctor-role"
	// probeTimeout is how long a probe tries before it calls something broken.
	probeTimeout = 20 * time.Second
	// lifetime stops the pods of a killed run, and lets a later run delete them.
	lifetime = 30 * time.Minute
)

//go:embed probe.sh
var probeScript string

// The large page takes packets of full size.
const serverScript = `echo ok >/tmp/small && head -c 65536 /dev/zero >/tmp/large && exec httpd -f -p "$1" -h /tmp`

// testRun is one run's objects. The Service owns the pods.
type testRun struct {
	Options
	api     kubernetes.Interface
	name    string
	service *corev1.Service
}

func newTestRun(api kubernetes.Interface, o Options) *testRun {
	return &testRun{Options: o, api: api, name: "rke-doctor-" + strings.ToLower(rand.Text()[:6])}
}

func (r *testRun) labels(role string) map[string]string {
	return map[string]string{runLabel: r.name, roleLabel: role}
}

func (r *testRun) createService(ctx context.Context) error {
	services := r.api.CoreV1().Services(namespace)
	earlier, err := services.List(ctx, metav1.ListOptions{LabelSelector: runLabel})
	if err != nil {
		return err
	}
	for _, old := range earlier.Items {
		if time.Since(old.CreationTimestamp.Time) > lifetime {
			if err := r.remove(ctx, old.Name); err != nil {
				return err
			}
		}
	}
	r.service, err = services.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: r.name, Labels: r.labels("service")},
		Spec:       corev1.ServiceSpec{Selector: r.labels("server"), Ports: []corev1.ServicePort{{Port: port}}},
	}, metav1.CreateOptions{})
	return err
}

func (r *testRun) cleanUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	return r.remove(ctx, r.name)
}

func (r *testRun) remove(ctx context.Context, name string) error {
	core := r.api.CoreV1()
	ofRun := metav1.ListOptions{LabelSelector: runLabel + "=" + name}
	err := core.Pods(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, ofRun)
	if err == nil {
		err = core.Services(namespace).Delete(ctx, name, metav1.DeleteOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("test pods may be left; delete them with `kubectl -n %s delete service %s`: %w",
			namespace, name, err)
	}
	return nil
}

// pod meets the restricted Pod Security Standard.
func (r *testRun) pod(role, node, script string, args ...string) *corev1.Pod {
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: r.name, UID: r.service.UID}
	tmp := corev1.Volume{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName:    r.name + "-" + role + "-",
			Labels:          r.labels(role),
			OwnerReferences: []metav1.OwnerReference{owner},
		},
		Spec: corev1.PodSpec{
			NodeName:                      node,
			RestartPolicy:                 corev1.RestartPolicyNever,
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			ActiveDeadlineSeconds:         new(int64(lifetime.Seconds())),
			TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken:  new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				RunAsUser:      new(int64(65534)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Volumes:    []corev1.Volume{tmp},
			Containers: []corev1.Container{r.container(role, script, args)},
		},
	}
}

func (r *testRun) container(role, script string, args []string) corev1.Container {
	script = strings.ReplaceAll(script, "$", "$$") // the kubelet would take $(...) and $$ for its own
	return corev1.Container{
		Name:    role,
		Image:   r.Image,
		Command: []string{"sh", "-c", script, role},
		Args:    args,
		Env: []corev1.EnvVar{
			{Name: "REPORT", Value: corev1.TerminationMessagePathDefault},
			{Name: "PATIENCE", Value: strconv.Itoa(int(probeTimeout.Seconds()))},
		},
		VolumeMounts:             []corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

// startServers returns, by node, the address of its pod or else why there is none.
func (r *testRun) startServers(ctx context.Context) (addresses, failures map[string]string, err error) {
	var pods []*corev1.Pod
	for _, node := range r.Nodes {
		pods = append(pods, r.pod("server", node, serverScript, strconv.Itoa(port)))
	}
	return r.run(ctx, "server", pods, r.Wait, func(p corev1.Pod) (string, bool) {
		return p.Status.PodIP, p.Status.Phase == corev1.PodRunning && p.Status.PodIP != ""
	})
}

// runProbes returns, by node, the report of its pod or else why there is none.
func (r *testRun) runProbes(
	ctx context.Context, planned map[string][]Check,
) (reports, failures map[string]string, err error) {
	var pods []*corev1.Pod
	for _, node := range slices.Sorted(maps.Keys(planned)) {
		var args []string
		for _, check := range planned[node] {
			args = append(args, check.probe[:]...)
		}
		pods = append(pods, r.pod("probe", node, probeScript, args...))
	}
	return r.run(ctx, "probe", pods, r.Wait+2*probeTimeout, func(p corev1.Pod) (string, bool) {
		if statuses := p.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].State.Terminated != nil {
			return statuses[0].State.Terminated.Message, statuses[0].State.Terminated.ExitCode == 0
		}
		return "", false
	})
}

// run creates the pods, and waits until each has given its result, has failed for good or is out of time.
func (r *testRun) run(
	ctx context.Context, role string, pods []*corev1.Pod, wait time.Duration,
	result func(corev1.Pod) (string, bool),
) (results, failures map[string]string, err error) {
	if err := r.create(ctx, pods); err != nil {
		return nil, nil, err
	}
	results, failures = map[string]string{}, map[string]string{}
	pending := map[string]corev1.Pod{}
	for _, pod := range pods {
		pending[pod.Spec.NodeName] = *pod
	}
	errPending := errors.New("pods are pending")
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	err = retry.Until(waiting, 500*time.Millisecond, func() error {
		options := metav1.ListOptions{LabelSelector: runLabel + "=" + r.name + "," + roleLabel + "=" + role}
		list, err := r.api.CoreV1().Pods(namespace).List(waiting, options)
		if err != nil {
			return err
		}
		for _, pod := range list.Items {
			node := pod.Spec.NodeName
			delete(pending, node)
			delete(results, node)
			delete(failures, node)
			if value, done := result(pod); done {
				results[node] = value
			} else if reason, permanent := podProblem(pod); permanent {
				failures[node] = reason
			} else {
				pending[node] = pod
			}
		}
		if len(pending) > 0 {
			return errPending
		}
		return nil
	})
	if !errors.Is(err, errPending) {
		return results, failures, err
	}
	for node, pod := range pending {
		reason, _ := podProblem(pod)
		reason = cmp.Or(r.lastWarning(ctx, pod), reason, "the kubelet has said nothing of it")
		failures[node] = fmt.Sprintf("after %s: %s", wait, reason)
	}
	return results, failures, nil
}

func (r *testRun) create(ctx context.Context, pods []*corev1.Pod) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(20)
	for _, pod := range pods {
		group.Go(func() error {
			if _, err := r.api.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
				return fmt.Errorf("cannot create a test pod in %s: %w", namespace, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func podProblem(pod corev1.Pod) (reason string, permanent bool) {
	for _, c := range pod.Status.ContainerStatuses {
		if ended := c.State.Terminated; ended != nil {
			return fmt.Sprintf("it ended with status %d: %s", ended.ExitCode, strings.TrimSpace(ended.Message)), true
		}
		if w := c.State.Waiting; w != nil {
			permanent = w.Reason == "ImagePullBackOff" || w.Reason == "InvalidImageName"
			return strings.TrimSuffix(w.Reason+": "+w.Message, ": "), permanent
		}
	}
	return pod.Status.Message, pod.Status.Phase == corev1.PodFailed
}

func (r *testRun) lastWarning(ctx context.Context, pod corev1.Pod) string {
	options := metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + pod.Name}
	events, err := r.api.CoreV1().Events(namespace).List(ctx, options)
	if err != nil || len(events.Items) == 0 {
		return "" // the pod's own status then has to do
	}
	return events.Items[len(events.Items)-1].Message
}
