package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"

	"rke/internal/tools/retry"
)

const (
	rewriters      = 16
	rewriteTimeout = 30 * time.Second
)

// Rewrite has the API server store every object of the resources again, with the key that it now writes with.
// Resources are named as in an EncryptionConfiguration: "secrets", "deployments.apps", "*.apps", "*." or "*.*".
func (c *Client) Rewrite(ctx context.Context, resources []string) error {
	if len(resources) == 0 {
		return nil
	}
	targets, err := c.storedResources(ctx, resources)
	if err != nil {
		return fmt.Errorf("finding the resources to rewrite: %w", err)
	}
	client, err := metadata.NewForConfig(c.config)
	if err != nil {
		return err
	}
	for _, target := range targets {
		objects := client.Resource(target)
		err := eachPage(ctx, objects.List, metav1.ListOptions{}, func(page *metav1.PartialObjectMetadataList) error {
			return rewritePage(ctx, objects, page.Items)
		})
		if err != nil {
			return fmt.Errorf("rewriting %s: %w", target.GroupResource(), err)
		}
	}
	return nil
}

func rewritePage(ctx context.Context, objects metadata.Getter, page []metav1.PartialObjectMetadata) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(rewriters)
	for i := range page {
		group.Go(func() error {
			if err := touch(ctx, objects.Namespace(page[i].Namespace), page[i].Name); err != nil {
				return fmt.Errorf("%s: %w", nameOf(&page[i]), err)
			}
			return nil
		})
	}
	return group.Wait()
}

// touch sends an empty patch. The API server then writes the object only if it is stored with an older key,
// so a repeat is cheap, nobody's change is lost and no Secret's data travels.
func touch(ctx context.Context, objects metadata.ResourceInterface, name string) error {
	ctx, cancel := context.WithTimeout(ctx, rewriteTimeout)
	defer cancel()
	return retry.Until(ctx, 200*time.Millisecond, func() error {
		_, err := objects.Patch(ctx, name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
			return retry.Fatal(err)
		}
		return err
	})
}

// storedResources returns what the patterns cover. A resource that the cluster does not have holds nothing to rewrite.
func (c *Client) storedResources(ctx context.Context, patterns []string) ([]schema.GroupVersionResource, error) {
	aggregated, err := c.aggregatedAPIs(ctx)
	if err != nil {
		return nil, err
	}
	covered := func(r schema.GroupVersionResource) bool {
		if aggregated[r.GroupVersion()] || r.Group == "events.k8s.io" { // a second view of the core group's events
			return false
		}
		return slices.ContainsFunc(patterns, func(p string) bool { return covers(p, r) })
	}
	lists, err := discovery.ServerPreferredResourcesWithContext(ctx, c.api.Discovery())
	var partial *discovery.ErrGroupDiscoveryFailed
	if errors.As(err, &partial) {
		for version, cause := range partial.Groups {
			if covered(version.WithResource("*")) {
				return nil, fmt.Errorf("%s: %w", version, cause)
			}
		}
	} else if err != nil {
		return nil, err
	}
	rewritable := discovery.SupportsAllVerbs{Verbs: []string{"list", "patch"}}
	all, err := discovery.GroupVersionResources(discovery.FilteredBy(rewritable, lists))
	if err != nil {
		return nil, err
	}
	var targets []schema.GroupVersionResource
	for r := range all {
		if covered(r) {
			targets = append(targets, r)
		}
	}
	return targets, nil
}

// covers takes the resource "*" to mean any of its group.
func covers(pattern string, r schema.GroupVersionResource) bool {
	p := schema.ParseGroupResource(pattern)
	inGroup := p.Group == "*" || p.Group == r.Group
	return inGroup && (p.Resource == "*" || r.Resource == "*" || p.Resource == r.Resource)
}

// aggregatedAPIs are served, and stored, by other servers, such as metrics-server.
func (c *Client) aggregatedAPIs(ctx context.Context) (map[schema.GroupVersion]bool, error) {
	client, err := dynamic.NewForConfig(c.config)
	if err != nil {
		return nil, err
	}
	resource := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	services, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	aggregated := map[schema.GroupVersion]bool{}
	for _, service := range services.Items {
		field := func(path ...string) string {
			value, _, _ := unstructured.NestedString(service.Object, path...)
			return value
		}
		version := schema.GroupVersion{Group: field("spec", "group"), Version: field("spec", "version")}
		aggregated[version] = field("spec", "service", "name") != ""
	}
	return aggregated, nil
}
