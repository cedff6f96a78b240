// Package addons loads a cluster's add-ons, compares them with what the API holds, applies them and waits for them.
package addons

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"rke/internal/tools/redact"
)

const (
	systemNamespace = "kube-system"
	poll            = 300 * time.Millisecond
	parallel        = 32
)

var errUnknownKind = errors.New(
	"the cluster does not serve this kind: check apiVersion, or add its CustomResourceDefinition")

type object = unstructured.Unstructured

// Client looks after the add-ons of one cluster. It is safe for concurrent use.
type Client struct {
	// Ignore names the nodes that are down, whose pods are not waited for. It may be nil.
	Ignore func(node string) bool
	// Redact takes secrets out of the logs and events that an error quotes.
	Redact func(string) string

	dynamic dynamic.Interface
	core    corev1client.CoreV1Interface
	grace   time.Duration // how long a pod may fail before Await gives up on it

	mu     sync.Mutex
	served map[string]func() ([]metav1.APIResource, error) // by apiVersion
}

// NewClient contacts nothing.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter, config.WarningHandler = -1, nil, rest.NoWarnings{}
	http, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{grace: 45 * time.Second, served: map[string]func() ([]metav1.APIResource, error){}}
	c.Redact = redact.New(nil).Text
	if c.dynamic, err = dynamic.NewForConfigAndClient(config, http); err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	c.core, err = corev1client.NewForConfigAndClient(config, http)
	return c, err
}

// ref names an object. It is all that an inventory holds of it.
type ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	RKE1       bool   `json:"rke1,omitempty"` // RKE1 applied it
}

func refOf(o *object) ref {
	return ref{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

func (r ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// id is the same for every version of the object's API.
func (r ref) id() string {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).Group + " " + r.String()
}

// holdsObjects is true of what is applied first and never deleted.
func (r ref) holdsObjects() bool {
	return r.Kind == "Namespace" || r.Kind == "CustomResourceDefinition"
}

func (r ref) isWorkload() bool { return r.Kind == "DaemonSet" || r.Kind == "Deployment" }
func (r ref) isWebhook() bool  { return strings.HasSuffix(r.Kind, "WebhookConfiguration") }

// locate finds where r is served, and gives it the default namespace, or none, as its kind demands.
// It asks about one API group only, so that a broken aggregated API does not get in the way.
func (c *Client) locate(ctx context.Context, r *ref) (dynamic.ResourceInterface, error) {
	resources, err := c.resources(ctx, r.APIVersion)
	for _, resource := range resources {
		if resource.Kind != r.Kind || strings.Contains(resource.Name, "/") {
			continue
		}
		if !resource.Namespaced {
			r.Namespace = ""
		} else if r.Namespace == "" {
			r.Namespace = systemNamespace
		}
		version := schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupVersion()
		return c.dynamic.Resource(version.WithResource(resource.Name)).Namespace(r.Namespace), nil
	}
	c.mu.Lock()
	delete(c.served, r.APIVersion)
	c.mu.Unlock()
	if err == nil || apierrors.IsNotFound(err) {
		err = errUnknownKind
	}
	return nil, err
}

func (c *Client) resources(ctx context.Context, apiVersion string) ([]metav1.APIResource, error) {
	c.mu.Lock()
	ask, asked := c.served[apiVersion]
	if !asked {
		ask = sync.OnceValues(func() ([]metav1.APIResource, error) { return c.discover(ctx, apiVersion) })
		c.served[apiVersion] = ask
	}
	c.mu.Unlock()
	return ask()
}

func (c *Client) discover(ctx context.Context, apiVersion string) ([]metav1.APIResource, error) {
	root := "/apis"
	if apiVersion == "v1" {
		root = "/api"
	}
	request := c.core.RESTClient().Get().AbsPath(root, apiVersion).SetHeader("Accept", runtime.ContentTypeJSON)
	body, err := request.DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var list metav1.APIResourceList
	err = json.Unmarshal(body, &list)
	return list.APIResources, err
}

// get returns nil for an object that does not exist.
func (c *Client) get(ctx context.Context, r *ref) (*object, error) {
	api, err := c.locate(ctx, r)
	var live *object
	if err == nil {
		live, err = api.Get(ctx, r.Name, metav1.GetOptions{})
	}
	if errors.Is(err, errUnknownKind) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", r, err)
	}
	return live, nil
}

func (c *Client) delete(ctx context.Context, r ref) error {
	api, err := c.locate(ctx, &r)
	if err == nil {
		err = api.Delete(ctx, r.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	}
	if err != nil && !errors.Is(err, errUnknownKind) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting %s: %w", r, err)
	}
	return nil
}

// each lets every call finish, because calls share answers that must not end with one caller's context.
func each[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}

func all(calls ...func() error) error {
	return each(calls, func(_ int, do func() error) error { return do() })
}
