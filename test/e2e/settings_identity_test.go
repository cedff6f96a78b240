//go:build e2e

package e2e

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	authnv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/test/harness"
)

const (
	identityAddress = harness.Workstation + ":8443"
	identityURL     = "https://" + identityAddress
	identityCA      = "/etc/kubernetes/identity-ca.pem"
	webhookToken    = "a-token-that-the-webhook-knows"
)

// identityProvider is an OIDC issuer and a token webhook.
type identityProvider struct {
	harness.Certificate
	key *rsa.PrivateKey
}

func startIdentityProvider(t *testing.T, lab *harness.Lab) identityProvider {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	harness.NoError(t, err)
	p := identityProvider{lab.NewCertificate(t, "IP:"+harness.Workstation), key}
	mux := http.NewServeMux()
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q}`, identityURL, identityURL+"/keys")
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		modulus := base64.RawURLEncoding.EncodeToString(key.N.Bytes())
		_, _ = fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, modulus)
	})
	mux.HandleFunc("/review", func(w http.ResponseWriter, r *http.Request) {
		var review authnv1.TokenReview
		if json.NewDecoder(r.Body).Decode(&review) == nil && review.Spec.Token == webhookToken {
			review.Status = authnv1.TokenReviewStatus{Authenticated: true, User: authnv1.UserInfo{Username: "hooked"}}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	})
	listener, err := lab.Listen(identityAddress)
	harness.NoError(t, err)
	server := &http.Server{Handler: mux}
	t.Cleanup(func() { _ = server.Close() })
	go func() { _ = server.ServeTLS(listener, p.CertFile, p.KeyFile) }()
	return p
}

func (p identityProvider) idToken(t *testing.T, team, site string) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode(fmt.Appendf(nil,
		`{"iss": %q, "aud": "kubernetes", "sub": "ada", "exp": %d, "team": %q, "site": %q}`,
		identityURL, time.Now().Add(time.Hour).Unix(), team, site))
	sum := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, p.key, crypto.SHA256, sum[:])
	harness.NoError(t, err)
	return signed + "." + encode(signature)
}

func (p identityProvider) checkLogins(t *testing.T, c *harness.Cluster) {
	reviews := c.Clientset(t).AuthenticationV1().TokenReviews()
	for _, login := range []struct{ token, user string }{
		{webhookToken, "hooked"},
		{"another-token", ""},
		{p.idToken(t, "blue", "lab"), "oidc:ada"},
		// Each value of extra_args_array requires one claim.
		{p.idToken(t, "red", "lab"), ""},
		{p.idToken(t, "blue", "home"), ""},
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
