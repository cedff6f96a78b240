package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// delegatedTrustName is the ConfigMap from which aggregated API servers, the controller manager and the
// scheduler learn whose clients to accept. API servers add their CAs to it and remove only expired ones.
const delegatedTrustName = "extension-apiserver-authentication"

// ResetDelegatedTrust has the API servers write that ConfigMap anew if it holds a CA other than those of trustPEM.
func (c *Client) ResetDelegatedTrust(ctx context.Context, trustPEM string) error {
	configMaps := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	published, err := configMaps.Get(ctx, delegatedTrustName, metav1.GetOptions{})
	if err == nil {
		have := certificates(published.Data["client-ca-file"] + published.Data["requestheader-client-ca-file"])
		if !certificates(trustPEM).IsSuperset(have) {
			err = configMaps.Delete(ctx, delegatedTrustName, metav1.DeleteOptions{})
		}
	}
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
