package kube

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

const rootCAName = "kube-root-ca.crt"

// PodsStartedBefore lists, as namespace/name, the pods that are given the CA or a token, and have a container that has
// run since before t.
func (c *Client) PodsStartedBefore(ctx context.Context, t time.Time) ([]string, error) {
	var names []string
	err := c.eachPod(ctx, "status.phase=Running", func(pod *corev1.Pod) {
		older := func(s corev1.ContainerStatus) bool {
			return s.State.Running != nil && s.State.Running.StartedAt.Time.Before(t)
		}
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Spec.Volumes, opensAPI) &&
			slices.ContainsFunc(containerStatuses(pod), older) {
			names = append(names, nameOf(pod))
		}
	})
	slices.Sort(names)
	return names, err
}

func opensAPI(volume corev1.Volume) bool {
	if volume.Projected == nil {
		return volume.ConfigMap != nil && volume.ConfigMap.Name == rootCAName
	}
	return slices.ContainsFunc(volume.Projected.Sources, func(source corev1.VolumeProjection) bool {
		return source.ServiceAccountToken != nil || source.ConfigMap != nil && source.ConfigMap.Name == rootCAName
	})
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// RootCAPublished returns nil once every namespace gives its new pods all the certificates of trustPEM.
func (c *Client) RootCAPublished(ctx context.Context, trustPEM string) error {
	current, err := c.namespacesTrusting(ctx, trustPEM)
	if err != nil {
		return err
	}
	var behind []string
	err = eachPage(ctx, c.api.CoreV1().Namespaces().List, metav1.ListOptions{}, func(page *corev1.NamespaceList) error {
		for _, namespace := range page.Items {
			if namespace.DeletionTimestamp == nil && !current[namespace.Name] {
				behind = append(behind, namespace.Name)
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("listing namespaces: %w", err)
	case len(behind) > 0:
		return fmt.Errorf("kube-controller-manager has not put the CA into ConfigMap %s of %d namespace(s), such as %s",
			rootCAName, len(behind), behind[0])
	}
	return nil
}

func (c *Client) namespacesTrusting(ctx context.Context, trustPEM string) (map[string]bool, error) {
	want := certificates(trustPEM)
	if len(want) == 0 {
		return nil, errors.New("there is no CA certificate to look for")
	}
	trusting := map[string]bool{}
	options := metav1.ListOptions{FieldSelector: "metadata.name=" + rootCAName}
	configMaps := c.api.CoreV1().ConfigMaps(metav1.NamespaceAll)
	err := eachPage(ctx, configMaps.List, options, func(page *corev1.ConfigMapList) error {
		for _, configMap := range page.Items {
			trusting[configMap.Namespace] = certificates(configMap.Data["ca.crt"]).IsSuperset(want)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing the ConfigMaps %s: %w", rootCAName, err)
	}
	return trusting, nil
}

func certificates(text string) sets.Set[string] {
	all := sets.New[string]()
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		all.Insert(string(block.Bytes))
	}
	return all
}
