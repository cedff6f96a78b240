//go:build linux

package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"rke/internal/client/kube"
)

// Busybox is the image of the tests' own pods.
const Busybox = "busybox:1.37.0"

// Kube reaches a cluster's API through a kubeconfig, which is read anew for each use.
type Kube struct {
	lab        *Lab
	Kubeconfig string
	server     string
}

// Kube uses the kubeconfig at this path.
func (l *Lab) Kube(kubeconfig string) Kube { return Kube{lab: l, Kubeconfig: kubeconfig} }

// Via uses the API server on this host instead of the kubeconfig's current one.
func (k Kube) Via(host int) Kube { return k.At(k.lab.Host(host).Address()) }

// At is Via for a host that has another address than it booted with.
func (k Kube) At(address string) Kube {
	k.server = "https://" + address + ":6443"
	return k
}

// KubectlCommand is kubectl, for when its input or exit code matters.
func (k Kube) KubectlCommand(args ...string) *exec.Cmd {
	flags := []string{"--kubeconfig", k.Kubeconfig}
	if k.server != "" {
		flags = append(flags, "--server", k.server)
	}
	return k.lab.Command(Tool("kubectl"), append(flags, args...)...)
}

// TryKubectl returns kubectl's trimmed standard output.
func (k Kube) TryKubectl(args ...string) (string, error) { return stdoutOf(k.KubectlCommand(args...)) }

// retryKubectl runs kubectl, again if an API server has yet to give up on an etcd member that a test ended.
func (k Kube) retryKubectl(t testing.TB, input string, args ...string) (out string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	NoError(t, kube.RetryTransient(ctx, func(context.Context) (err error) {
		cmd := k.KubectlCommand(args...)
		cmd.Stdin = strings.NewReader(input)
		out, err = stdoutOf(cmd)
		return err
	}))
	return out
}

// Kubectl is TryKubectl for a call that must succeed.
func (k Kube) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return k.retryKubectl(t, "", args...)
}

// Field prints a JSONPath of an object such as "node/node1", or of a list. The namespace may be empty.
func (k Kube) Field(t testing.TB, namespace, object, path string) string {
	t.Helper()
	args := []string{"get", object, "-o=jsonpath=" + path}
	if namespace != "" {
		args = append(args, "-n", namespace)
	}
	return k.Kubectl(t, args...)
}

// Corefile is CoreDNS's configuration.
func (k Kube) Corefile(t testing.TB) string {
	t.Helper()
	return k.Field(t, "kube-system", "configmap/coredns", "{.data.Corefile}")
}

// EditCorefile replaces it, as an operator would by hand.
func (k Kube) EditCorefile(t testing.TB, text string) {
	t.Helper()
	patch := fmt.Sprintf(`{"data": {"Corefile": %q}}`, text)
	k.Kubectl(t, "-n", "kube-system", "patch", "configmap", "coredns", "-p", patch)
}

// Cordoned has a line such as "node/node1" for each cordoned node.
func (k Kube) Cordoned(t testing.TB) string {
	t.Helper()
	return k.Kubectl(t, "get", "nodes", "--field-selector=spec.unschedulable=true", "-o=name")
}

// Server is the URL that the kubeconfig points at.
func (k Kube) Server(t testing.TB) string {
	t.Helper()
	return k.Kubectl(t, "config", "view", "--minify", "-o=jsonpath={..server}")
}

// AwaitKubectl repeats kubectl until it succeeds and prints the text.
func (k Kube) AwaitKubectl(t testing.TB, text string, args ...string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("kubectl %s to print %q", strings.Join(args, " "), text), func() error {
		out, err := k.TryKubectl(args...)
		if err == nil && !strings.Contains(out, text) {
			return fmt.Errorf("it prints %q", out)
		}
		return err
	})
}

// Helm runs Helm, which must succeed.
func (k Kube) Helm(t testing.TB, args ...string) string {
	t.Helper()
	helm := k.lab.Command(Tool("helm"), append([]string{"--kubeconfig", k.Kubeconfig}, args...)...)
	return Run(t, helm).Must(t).Stdout
}

// Apply applies a manifest.
func (k Kube) Apply(t testing.TB, namespace, manifest string) {
	t.Helper()
	k.retryKubectl(t, manifest, "apply", "--namespace", namespace, "-f", "-")
}

// Namespace makes a namespace with a new name, and waits until pods can be made in it.
func (k Kube) Namespace(t testing.TB) string {
	t.Helper()
	name := "test-" + strings.ToLower(rand.Text()[:8])
	k.Apply(t, name, `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "`+name+`"}}`)
	k.AwaitKubectl(t, "default", "-n", name, "get", "serviceaccount", "default")
	return name
}

// REST is the configuration for a client-go client inside the test process.
func (k Kube) REST() (*rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags(k.server, k.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config.Dial = k.lab.Dial
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.QPS = -1
	return config, nil
}

// Clientset is a client-go client.
func (k Kube) Clientset(t testing.TB) *kubernetes.Clientset {
	t.Helper()
	config, err := k.REST()
	NoError(t, err)
	client, err := kubernetes.NewForConfig(config)
	NoError(t, err)
	return client
}

// AwaitNodes waits until these hosts, and no others, are the cluster's nodes, and all are Ready.
func (k Kube) AwaitNodes(t testing.TB, hosts ...int) {
	t.Helper()
	var want []string
	for _, host := range hosts {
		want = append(want, k.lab.Host(host).Name()+"=True")
	}
	slices.Sort(want)
	const readiness = `-o=jsonpath={range .items[*]}{.metadata.name}=` +
		`{.status.conditions[?(@.type=="Ready")].status} {end}`
	Eventually(t, "the nodes to be Ready", func() error {
		out, err := k.TryKubectl("get", "nodes", readiness)
		if got := slices.Sorted(strings.FieldsSeq(out)); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	})
}

const podPair = `
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  nodeName: %[2]s
  terminationGracePeriodSeconds: 0
  tolerations: [{operator: Exists}] # or it is evicted while a slow host reboots
  containers:
    - name: web
      image: %[1]s
      # As process 1, httpd would ignore SIGTERM and hold up a shutdown.
      command: [sh, -c, "echo hello from %[2]s | tee /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"]
---
apiVersion: v1
kind: Pod
metadata: {name: client, labels: {app: client}}
spec:
  nodeName: %[3]s
  terminationGracePeriodSeconds: 0
  containers: [{name: client, image: %[1]s, command: [sleep, "86400"]}]
`

// PodPair is pod "web" behind Service "web", and pod "client", in a namespace of their own.
type PodPair struct {
	kube      Kube
	Namespace string
	Greeting  string // what web serves and logs
}

// StartPodPair starts the two pods on these hosts, from Busybox or a copy of it in another registry.
func (k Kube) StartPodPair(t testing.TB, image string, client, web int) PodPair {
	t.Helper()
	k.lab.Publish(t, image)
	webNode := k.lab.Host(web).Name()
	pair := PodPair{kube: k, Namespace: k.Namespace(t), Greeting: "hello from " + webNode}
	k.Apply(t, pair.Namespace, fmt.Sprintf(podPair, image, webNode, k.lab.Host(client).Name()))
	return pair
}

// Fetch has the client ask for the page once, by the Service's name.
func (p PodPair) Fetch() error {
	out, err := p.kube.TryKubectl("-n", p.Namespace, "exec", "client", "--",
		"timeout", "5", "wget", "-qO-", "http://web")
	if err == nil && out != p.Greeting {
		return fmt.Errorf("web answers %q, want %q", out, p.Greeting)
	}
	return err
}

// AwaitExec repeats a program in the client until it succeeds and prints the text.
func (p PodPair) AwaitExec(t testing.TB, text string, argv ...string) {
	t.Helper()
	p.kube.AwaitKubectl(t, text, append([]string{"-n", p.Namespace, "exec", "client", "--"}, argv...)...)
}

// Check waits until Fetch works, which takes exec, DNS and the pod network, and web's log can be read.
func (p PodPair) Check(t testing.TB) {
	t.Helper()
	Eventually(t, "the client pod to reach the web pod", p.Fetch)
	p.kube.AwaitKubectl(t, p.Greeting, "-n", p.Namespace, "logs", "web")
}

// CheckPodNetwork shows that a pod on one host reaches a pod on the other by Service name, and that
// logs and exec work. It leaves no pod behind to hold up a drain.
func (k Kube) CheckPodNetwork(t testing.TB, client, web int) {
	t.Helper()
	pair := k.StartPodPair(t, Busybox, client, web)
	pair.Check(t)
	k.Kubectl(t, "-n", pair.Namespace, "delete", "pods,services", "--all")
}
