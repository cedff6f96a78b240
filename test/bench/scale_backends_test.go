//go:build bench

package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"rke/internal/client/addons"
	"rke/internal/client/etcd"
	"rke/internal/client/etcd/etcdtest"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/apitest"
	"rke/pki"
	"rke/services"
	"rke/test/harness"
)

const scaleCores = 4

// backends are what lies behind the hosts' ports and sockets.
type backends struct {
	// inProcess is by port, or by the path of a socket.
	inProcess   map[string]pipeListener
	etcdAddress string
	etcdStatus  machine.EtcdStatus
	api         *rest.Config
	kube        *kubernetes.Clientset
	cores       int
}

func (s *backends) dial(h *simulatedHost, target string) (connection, error) {
	key := target[strings.LastIndex(target, ":")+1:]
	if listener, ok := s.inProcess[key]; ok {
		return listener.dial(h)
	} else if key == "2379" && h.seen.Has(machine.Etcd) {
		return dialLoopback(s.etcdAddress)
	}
	return nil, errors.New("connection refused")
}

// startBackends runs etcd and the API server with the certificates on the given host.
func startBackends(b *testing.B, h *simulatedHost, keys pki.Bundle) *backends {
	s := &backends{inProcess: map[string]pipeListener{}, api: apitest.Start(b)}
	var err error
	s.kube, err = kubernetes.NewForConfig(s.api)
	harness.NoError(b, err)
	s.startEtcd(b, h, keys)

	leaf := h.seen.Want.Components[machine.APIServer].Leaves[0]
	files := h.seen.Disk.Files
	certificate, err := tls.X509KeyPair(files[leaf.CertFile()].Content, files[leaf.KeyFile()].Content)
	harness.NoError(b, err)
	secure := func(handler http.Handler) func(net.Listener) error {
		login := &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequestClientCert}
		server := &http.Server{Handler: handler, TLSConfig: login}
		return func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}
	healthy := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	cri := grpc.NewServer()
	runtime.RegisterRuntimeServiceServer(cri, readyRuntime{})
	for key, serve := range map[string]func(net.Listener) error{
		"/var/run/docker.sock": newDockerServer().Serve, machine.RuntimeSocket: cri.Serve,
		"6443": secure(s.apiProxy(b)), "10257": secure(healthy), "10259": secure(healthy),
		"10248": (&http.Server{Handler: healthy}).Serve, "10256": (&http.Server{Handler: healthy}).Serve,
	} {
		listener := newPipeListener(b)
		s.inProcess[key] = listener
		go func() { _ = serve(listener) }()
	}
	return s
}

// apiProxy passes every request, health probes too, to the real API server.
func (s *backends) apiProxy(b *testing.B) http.Handler {
	target, err := url.Parse(s.api.Host)
	harness.NoError(b, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(s.api)
	harness.NoError(b, err)
	return proxy
}

type readyRuntime struct {
	runtime.UnimplementedRuntimeServiceServer
}

func (readyRuntime) Status(context.Context, *runtime.StatusRequest) (*runtime.StatusResponse, error) {
	conditions := []*runtime.RuntimeCondition{{Type: runtime.RuntimeReady, Status: true}}
	return &runtime.StatusResponse{Status: &runtime.RuntimeStatus{Conditions: conditions}}, nil
}

func (s *backends) startEtcd(b *testing.B, h *simulatedHost, keys pki.Bundle) {
	dir := b.TempDir()
	file := func(name string, content []byte) string {
		harness.NoError(b, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	leaf, files := h.seen.Want.Components[machine.Etcd].Leaves[0], h.seen.Disk.Files
	name, peerURL := services.EtcdMemberName(h.seen.Node), services.PeerURL(h.seen.Node)
	member := etcdtest.NewMember(b, etcdtest.AnyVersion(b), name, etcdtest.Keys{
		CertFile: file("cert", files[leaf.CertFile()].Content), KeyFile: file("key", files[leaf.KeyFile()].Content),
	})
	// A member that is alone never dials the peer URL that it advertises.
	member.Start(b, "--trusted-ca-file="+file("ca", []byte(keys.Authority(pki.EtcdCA).Trust())),
		"--initial-advertise-peer-urls="+peerURL, "--initial-cluster="+name+"="+peerURL)
	s.etcdAddress = strings.TrimPrefix(member.ClientURL, "https://")

	login, err := keys.EtcdClient(time.Now())
	harness.NoError(b, err)
	client, err := etcd.Open((&net.Dialer{}).DialContext, member.ClientURL, login)
	harness.NoError(b, err)
	defer func() { _ = client.Close() }()
	etcdtest.Eventually(b, func() error {
		if s.etcdStatus = client.Status(b.Context()); !s.etcdStatus.Healthy {
			return errors.New(s.etcdStatus.Problem)
		}
		return nil
	})
}

// register creates Nodes as large as a busy kubelet's, which lists 50 images.
func (s *backends) register(b *testing.B, hosts []*simulatedHost) {
	status := corev1.NodeStatus{
		Capacity: corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(scaleCores, resource.DecimalSI)},
		Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()},
		},
	}
	for i := range 50 {
		name := fmt.Sprintf("registry.example/team/service-%d", i)
		names := []string{name + ":v1.2.3", fmt.Sprintf("%s@sha256:%064d", name, i)}
		status.Images = append(status.Images, corev1.ContainerImage{Names: names})
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, h := range hosts {
		meta := machine.NodeMeta{}.With(h.seen.Want.Meta)
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: h.name, Labels: meta.Labels, Annotations: meta.Annotations},
			Status:     status,
		}
		for _, t := range meta.Taints {
			taint := corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
		if h.seen.Node.IsWorker() {
			s.cores += scaleCores
		}
		group.Go(func() error {
			_, err := s.kube.CoreV1().Nodes().Create(b.Context(), node, metav1.CreateOptions{})
			return err
		})
	}
	harness.NoError(b, group.Wait())
}

// applyAddons also reports their pods as ready, since no controller runs.
func (s *backends) applyAddons(b *testing.B, c *config.Cluster) {
	ctx := b.Context()
	wanted, err := addons.Load(ctx, c, addons.Facts{KubeletServingCerts: true, WorkerCores: s.cores}, nil)
	harness.NoError(b, err)
	client, err := addons.NewClient(s.api)
	harness.NoError(b, err)
	for _, addon := range wanted {
		harness.NoError(b, client.Apply(ctx, addon, addons.Options{}))
	}
	apps, nodes := s.kube.AppsV1(), int32(len(c.Nodes))
	sets, err := apps.DaemonSets("").List(ctx, metav1.ListOptions{})
	harness.NoError(b, err)
	for _, d := range sets.Items {
		d.Status = appsv1.DaemonSetStatus{
			ObservedGeneration: d.Generation, DesiredNumberScheduled: nodes, UpdatedNumberScheduled: nodes,
			NumberReady: nodes, NumberAvailable: nodes,
		}
		_, err := apps.DaemonSets(d.Namespace).UpdateStatus(ctx, &d, metav1.UpdateOptions{})
		harness.NoError(b, err)
	}
	deployments, err := apps.Deployments("").List(ctx, metav1.ListOptions{})
	harness.NoError(b, err)
	for _, d := range deployments.Items {
		n := *d.Spec.Replicas
		d.Status = appsv1.DeploymentStatus{
			ObservedGeneration: d.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n,
			AvailableReplicas: n,
		}
		_, err := apps.Deployments(d.Namespace).UpdateStatus(ctx, &d, metav1.UpdateOptions{})
		harness.NoError(b, err)
	}
}
