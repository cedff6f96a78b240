package charts

import (
	"context"
	"net/http"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/storage"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const maxHistory = 10 // as the helm command has it

type object = unstructured.Unstructured

// Workloads judges pods. Unlike Helm, it knows which hosts are down, and says why a pod does not start.
type Workloads interface {
	// Survey names the workloads that do not exist, and says what the others still wait for.
	Survey(ctx context.Context, objects []*object) (missing []string, notReady string, err error)
	AwaitWorkloads(ctx context.Context, objects []*object) error
	// DiagnoseJobs has a line or more for each Job whose pod has not succeeded.
	DiagnoseJobs(ctx context.Context, objects []*object) string
}

// Client looks after the releases of one cluster. It is safe for concurrent use.
type Client struct {
	REST      *rest.Config
	Workloads Workloads
}

// boundTo gives settings whose requests end with ctx, which most of Helm does not take.
func (c *Client) boundTo(ctx context.Context) *rest.Config {
	settings := rest.CopyConfig(c.REST)
	settings.Wrap(func(next http.RoundTripper) http.RoundTripper { return boundTransport{ctx, next} })
	return settings
}

type boundTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t boundTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(request.Context())
	context.AfterFunc(t.ctx, cancel)
	return t.next.RoundTrip(request.WithContext(ctx))
}

// helm is Helm's view of one namespace, for as long as ctx lasts.
func (c *Client) helm(ctx context.Context, namespace string, awaitsPods bool) (*action.Configuration, error) {
	settings := c.boundTo(ctx)
	served, err := discovery.NewDiscoveryClientForConfig(settings)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(served)
	access := access{settings, cached, restmapper.NewDeferredDiscoveryRESTMapper(cached), namespace}
	helm := action.NewConfiguration()
	if err := helm.Init(access, namespace, "secret"); err != nil {
		return nil, err
	}
	helm.KubeClient = waitingClient{kube.New(access), waiter{ctx: ctx, workloads: c.Workloads, awaitsPods: awaitsPods}}
	helm.Releases = storage.Init(neverPending{helm.Releases.Driver})
	helm.Releases.MaxHistory = maxHistory
	return helm, nil
}

// access stands in for a kubeconfig.
type access struct {
	settings  *rest.Config
	discovery discovery.CachedDiscoveryInterface
	mapper    meta.RESTMapper
	namespace string
}

func (a access) ToRESTConfig() (*rest.Config, error)    { return rest.CopyConfig(a.settings), nil }
func (a access) ToRESTMapper() (meta.RESTMapper, error) { return a.mapper, nil }

func (a access) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return a.discovery, nil
}

func (a access) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	overrides := &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: a.namespace}}
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, overrides)
}
