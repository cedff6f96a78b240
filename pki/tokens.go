package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// TokenKeys is what a rotation of the service-account key adds to a bundle. Its stages are those of a CA's.
type TokenKeys struct {
	// ClusterID is Bundle.ID from before the first rotation.
	ClusterID string `json:"clusterId"`
	// Step rises with each stage, which tells the newer of two bundles.
	Step int    `json:"step"`
	Next Pair   `json:"next,omitzero"` // while Trusting
	Old  string `json:"old,omitempty"` // a public key, during the Overlap
	// SignsSince is when every API server was seen to sign with the new key.
	SignsSince time.Time `json:"signsSince,omitzero"`
}

// Stage is how far the rotation has come.
func (k TokenKeys) Stage() Stage {
	switch {
	case k.Next.Key != "":
		return Trusting
	case k.Old != "":
		return Overlap
	}
	return Stable
}

// newTokenKey makes an RSA key, because most systems that accept service-account tokens verify only RS256.
func newTokenKey(now time.Time) (Pair, error) {
	pair, err := selfSign(template(ServiceAccountName, now), x509.RSA)
	if err != nil {
		return Pair{}, fmt.Errorf("making the service-account key: %w", err)
	}
	return pair, nil
}

// publicPEM is "" for a key that cannot be read.
func publicPEM(keyPEM string) string {
	key, err := parseKey(keyPEM)
	if err != nil {
		return ""
	}
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return ""
	}
	return encode(keyutil.PublicKeyBlockType, der)
}

// TokenTrust has the public keys whose tokens are accepted during a rotation, and is "" at any other time.
func (b Bundle) TokenTrust() string {
	if b.Tokens.Stage() == Stable {
		return ""
	}
	return publicPEM(b.ServiceAccount.Key) + publicPEM(b.Tokens.Next.Key) + b.Tokens.Old
}

// TokenKeyID is the kid in the header of each token that the present key has signed.
func (b Bundle) TokenKeyID() string {
	keys := blocks(publicPEM(b.ServiceAccount.Key))
	if len(keys) == 0 {
		return ""
	}
	sum := sha256.Sum256(keys[0].Bytes)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// AdvanceTokenKeys takes the rotation to its next stage, or begins one.
func (b Bundle) AdvanceTokenKeys(now time.Time) (_ Bundle, err error) {
	next := TokenKeys{ClusterID: b.ID(), Step: b.Tokens.Step + 1}
	switch stage := b.Tokens.Stage(); {
	case stage == Stable:
		next.Next, err = newTokenKey(now)
	case stage == Trusting:
		next.Old, b.ServiceAccount = publicPEM(b.ServiceAccount.Key), b.Tokens.Next
	case b.Tokens.SignsSince.IsZero():
		next.Old, next.SignsSince = b.Tokens.Old, now.UTC()
	}
	b.Tokens = next
	return b, err
}

// WithNewerTokenKeys keeps a snapshot or a certificate directory from bringing back a key that the cluster has retired.
func (b Bundle) WithNewerTokenKeys(present Bundle) Bundle {
	sameCluster := b.ID() == present.ID() || b.ServiceAccount.Key == present.ServiceAccount.Key
	if present.Tokens.Step > b.Tokens.Step && sameCluster {
		b.ServiceAccount, b.Tokens = present.ServiceAccount, present.Tokens
	}
	return b
}
