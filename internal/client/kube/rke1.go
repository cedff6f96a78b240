package kube

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const rke1StateName = "full-cluster-state"

// ErrNoRKE1State means that the cluster holds no copy of RKE1's state file.
var ErrNoRKE1State = errors.New(
	"the cluster has no Secret or ConfigMap kube-system/" + rke1StateName + " that holds RKE1's state")

// RKE1State returns RKE1's copy of its state file: from the Secret, else from the ConfigMap that older versions wrote.
func (c *Client) RKE1State(ctx context.Context) ([]byte, error) {
	secret, err := c.api.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, rke1StateName, metav1.GetOptions{})
	if err == nil && len(secret.Data[rke1StateName]) > 0 {
		return secret.Data[rke1StateName], nil
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading Secret kube-system/%s: %w", rke1StateName, err)
	}
	configMap, err := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, rke1StateName, metav1.GetOptions{})
	if err == nil && configMap.Data[rke1StateName] != "" {
		return []byte(configMap.Data[rke1StateName]), nil
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading ConfigMap kube-system/%s: %w", rke1StateName, err)
	}
	return nil, ErrNoRKE1State
}
