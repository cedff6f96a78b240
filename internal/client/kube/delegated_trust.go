package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/internal/pure/machine"
)

// delegatedTrustName is the ConfigMap from which aggregated API servers, the controller manager and the
// scheduler learn whose clients to accept. API servers add their CAs to it and remove only expired ones.
const delegatedTrustName = "extension-apiserver-authentication"

// DelegatedTrust reads that ConfigMap, which may be missing.
func (c *Client) DelegatedTrust(ctx context.Context) (machine.DelegatedTrust, error) {
	published, err := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, delegatedTrustName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return machine.DelegatedTrust{}, nil
	} else if err != nil {
		return machine.DelegatedTrust{}, fmt.Errorf("reading ConfigMap %s: %w", delegatedTrustName, err)
	}
	return machine.DelegatedTrust{
		ClientCAs: published.Data["client-ca-file"], ProxyCAs: published.Data["requestheader-client-ca-file"],
	}, nil
}

// ResetDelegatedTrust has the API servers write it anew.
func (c *Client) ResetDelegatedTrust(ctx context.Context) error {
	err := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Delete(ctx, delegatedTrustName, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("resetting ConfigMap %s: %w", delegatedTrustName, err)
	}
	return nil
}

// DelegatedTrustPublished returns nil once that ConfigMap exists.
func (c *Client) DelegatedTrustPublished(ctx context.Context) error {
	_, err := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, delegatedTrustName, metav1.GetOptions{})
	return err
}
