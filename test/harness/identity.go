//go:build linux

package harness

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
)

// Where an IdentityProvider serves, and the token that its webhook knows.
const (
	identityAddress = Workstation + ":8443"
	IdentityURL     = "https://" + identityAddress
	WebhookToken    = "a-token-that-the-webhook-knows"
)

// IdentityProvider is an OIDC issuer and a token webhook.
type IdentityProvider struct {
	Certificate
	key *rsa.PrivateKey
}

// StartIdentityProvider serves until the test ends.
func (l *Lab) StartIdentityProvider(t testing.TB) IdentityProvider {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	NoError(t, err)
	p := IdentityProvider{l.NewCertificate(t, "IP:"+Workstation), key}
	mux := http.NewServeMux()
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q}`, IdentityURL, IdentityURL+"/keys")
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		modulus := base64.RawURLEncoding.EncodeToString(key.N.Bytes())
		_, _ = fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, modulus)
	})
	mux.HandleFunc("/review", func(w http.ResponseWriter, r *http.Request) {
		var review authnv1.TokenReview
		if json.NewDecoder(r.Body).Decode(&review) == nil && review.Spec.Token == WebhookToken {
			review.Status = authnv1.TokenReviewStatus{Authenticated: true, User: authnv1.UserInfo{Username: "hooked"}}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	})
	listener, err := l.Listen(identityAddress)
	NoError(t, err)
	server := &http.Server{Handler: mux}
	t.Cleanup(func() { _ = server.Close() })
	go func() { _ = server.ServeTLS(listener, p.CertFile, p.KeyFile) }()
	return p
}

// IDToken is a login of the user "ada", for the audience "kubernetes".
func (p IdentityProvider) IDToken(t testing.TB, team, site string) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode(fmt.Appendf(nil,
		`{"iss": %q, "aud": "kubernetes", "sub": "ada", "exp": %d, "team": %q, "site": %q}`,
		IdentityURL, time.Now().Add(time.Hour).Unix(), team, site))
	sum := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, p.key, crypto.SHA256, sum[:])
	NoError(t, err)
	return signed + "." + encode(signature)
}

// WebhookSettings has the API server ask an IdentityProvider about tokens. caFile is the hosts' path of its CA.
func WebhookSettings(caFile string) string {
	return `authentication:
  strategy: x509|webhook
  webhook:
    config_file: |
      {"apiVersion": "v1", "kind": "Config", "current-context": "hook", "users": [{"name": "hook", "user": {}}],
       "clusters": [{"name": "hook", "cluster": {"server": "` + IdentityURL + `/review",
         "certificate-authority": "` + caFile + `"}}],
       "contexts": [{"name": "hook", "context": {"cluster": "hook", "user": "hook"}}]}
`
}
