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
	visit := func(page *corev1.PersistentVolumeList) error {
		for _, volume := range page.Items {
			if isPinnedTo(volume.Spec.NodeAffinity, node) {
				found = append(found, describeVolume(volume))
			}
		}
		return nil
	}
	err := eachPage(ctx, c.api.CoreV1().PersistentVolumes().List, metav1.ListOptions{}, visit)
	if err != nil {
		return nil, fmt.Errorf("listing persistent volumes: %w", err)
	}
	slices.Sort(found)
	return found, nil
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

func describeVolume(volume corev1.PersistentVolume) string {
	text := volume.Name
	if claim := volume.Spec.ClaimRef; claim != nil {
		text += " of claim " + claim.Namespace + "/" + claim.Name
	}
	switch source := volume.Spec; {
	case source.Local != nil:
		text += " in " + source.Local.Path
	case source.HostPath != nil:
		text += " in " + source.HostPath.Path
	}
	return text
}
