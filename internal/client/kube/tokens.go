package kube

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TokenHolders lists the pods and Secrets that may have a token of another key than keyID, which has signed since then.
func (c *Client) TokenHolders(ctx context.Context, keyID string, since, now time.Time) (holders []string, err error) {
	err = c.eachPod(ctx, "", func(pod *corev1.Pod) {
		older := pod.Spec.NodeName != "" && pod.CreationTimestamp.Time.Before(since.Truncate(time.Second))
		if older && !hasEnded(pod) && now.Before(since.Add(tokensRenewedWithin(pod))) {
			holders = append(holders, "pod "+nameOf(pod))
		}
	})
	if err != nil {
		return nil, err
	}
	options := metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)}
	err = eachPage(ctx, c.api.CoreV1().Secrets(metav1.NamespaceAll).List, options, func(page *corev1.SecretList) error {
		for _, secret := range page.Items {
			if token := secret.Data[corev1.ServiceAccountTokenKey]; len(token) > 0 && keyIDOf(token) != keyID {
				holders = append(holders, "Secret "+secret.Namespace+"/"+secret.Name)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing the Secrets that hold tokens: %w", err)
	}
	slices.Sort(holders)
	return holders, nil
}

// tokensRenewedWithin is 0 for a pod without tokens. The kubelet renews one at 80% of its life, or after a day.
func tokensRenewedWithin(pod *corev1.Pod) (longest time.Duration) {
	const toReachThePod = 5 * time.Minute
	for _, volume := range pod.Spec.Volumes {
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if token := source.ServiceAccountToken; token != nil {
				life := time.Duration(*cmp.Or(token.ExpirationSeconds, new(int64(3600)))) * time.Second
				longest = max(longest, min(life/5*4, 24*time.Hour)+toReachThePod)
			}
		}
	}
	return longest
}

// keyIDOf is "" for a token that names no key, as the oldest do.
func keyIDOf(token []byte) string {
	encoded, _, _ := strings.Cut(string(token), ".")
	text, _ := base64.RawURLEncoding.DecodeString(encoded)
	var header struct{ Kid string }
	_ = json.Unmarshal(text, &header)
	return header.Kid
}
