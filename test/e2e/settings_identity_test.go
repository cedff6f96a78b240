//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	authnv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/test/harness"
)

const identityCA = "/etc/kubernetes/identity-ca.pem"

type identityProvider struct{ harness.IdentityProvider }

func (p identityProvider) checkLogins(t *testing.T, c *harness.Cluster) {
	reviews := c.Clientset(t).AuthenticationV1().TokenReviews()
	for _, login := range []struct{ token, user string }{
		{harness.WebhookToken, "hooked"},
		{"another-token", ""},
		{p.IDToken(t, "blue", "lab"), "oidc:ada"},
		// Each value of extra_args_array requires one claim.
		{p.IDToken(t, "red", "lab"), ""},
		{p.IDToken(t, "blue", "home"), ""},
	} {
		harness.Within(t, 2*time.Minute, fmt.Sprintf("a login as %q", login.user), func() error {
			asked := &authnv1.TokenReview{Spec: authnv1.TokenReviewSpec{Token: login.token}}
			review, err := reviews.Create(t.Context(), asked, metav1.CreateOptions{})
			if err == nil && review.Status.User.Username != login.user {
				return fmt.Errorf("got %+v", review.Status)
			}
			return err
		})
	}
}

func checkServiceAccountTokens(t *testing.T, c *harness.Cluster) {
	const issuer = "https://kubernetes.default.svc.cluster.local"
	harness.Run(t, c.KubectlCommand("get", "--raw", "/.well-known/openid-configuration")).Must(t, issuer)
	if flags := c.Lab.Host(1).Inspect(t, "kube-apiserver", "{{.Args}}"); !strings.Contains(flags, "issuer=rke ") {
		t.Errorf("RKE1's issuer is not among %s", flags)
	}
	namespace, reviews := c.Namespace(t), c.Clientset(t).AuthenticationV1().TokenReviews()
	for audience, accepted := range map[string]bool{issuer: true, "unknown": true, "another": false} {
		token := c.Kubectl(t, "-n", namespace, "create", "token", "default", "--audience", audience)
		asked := &authnv1.TokenReview{Spec: authnv1.TokenReviewSpec{Token: token}}
		review, err := reviews.Create(t.Context(), asked, metav1.CreateOptions{})
		if harness.NoError(t, err); review.Status.Authenticated != accepted {
			t.Errorf("a token for %s gives %+v", audience, review.Status)
		}
	}
}
