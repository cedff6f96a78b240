package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocalVolumes describes the persistent volumes whose data lies on the node alone.
func (c *Client) LocalVolumes(ctx context.Context, node string) ([]string, error) {
	var found []string
	err := c.eachVolume(ctx, func(volume *corev1.PersistentVolume) {
		if isPinnedTo(volume.Spec.NodeAffinity, node) {
			found = append(found, describeVolume(volume))
		}
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(found)
	return found, nil
}

func (c *Client) eachVolume(ctx context.Context, visit func(*corev1.PersistentVolume)) error {
	volumes := c.api.CoreV1().PersistentVolumes()
	err := eachPage(ctx, volumes.List, metav1.ListOptions{}, func(page *corev1.PersistentVolumeList) error {
		for i := range page.Items {
			visit(&page.Items[i])
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing persistent volumes: %w", err)
	}
	return nil
}

// isPinnedTo takes any label with the node's name for its value, since each CSI driver has its own.
func isPinnedTo(affinity *corev1.VolumeNodeAffinity, node string) bool {
	if affinity == nil || affinity.Required == nil {
		return false
	}
	for _, term := range affinity.Required.NodeSelectorTerms {
		for _, need := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if need.Operator == corev1.NodeSelectorOpIn && slices.Contains(need.Values, node) {
				return true
			}
		}
	}
	return false
}

func nameWithClaim(volume *corev1.PersistentVolume) string {
	if claim := volume.Spec.ClaimRef; claim != nil {
		return volume.Name + " of claim " + claim.Namespace + "/" + claim.Name
	}
	return volume.Name
}

func describeVolume(volume *corev1.PersistentVolume) string {
	text := nameWithClaim(volume)
	switch source := volume.Spec; {
	case source.Local != nil:
		text += " in " + source.Local.Path
	case source.HostPath != nil:
		text += " in " + source.HostPath.Path
	}
	return text
}
