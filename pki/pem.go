package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Pair is a certificate, or a chain that starts with it, and its private key, both in PEM.
type Pair struct {
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
}

// Summary is what a listing shows of one certificate.
type Summary struct {
	Subject, Issuer string
	NotBefore       time.Time
	NotAfter        time.Time
	CA              bool
}

// Describe summarises each certificate of a PEM text, in order.
func Describe(certPEM string) ([]Summary, error) {
	certs, err := parseCerts(certPEM)
	if err != nil {
		return nil, err
	}
	summaries := make([]Summary, len(certs))
	for i, c := range certs {
		summaries[i] = Summary{
			Subject: c.Subject.String(), Issuer: c.Issuer.String(), NotBefore: c.NotBefore, NotAfter: c.NotAfter,
			CA: c.IsCA,
		}
	}
	return summaries, nil
}

// Expiry is when the first certificate of a PEM text expires. It is false if the text is unreadable.
func Expiry(certPEM string) (time.Time, bool) {
	chain, err := parseCerts(certPEM)
	if err != nil {
		return time.Time{}, false
	}
	return chain[0].NotAfter, true
}

// parse returns the chain and the key, which must belong to the chain's first certificate.
func (p Pair) parse() ([]*x509.Certificate, crypto.Signer, error) {
	chain, err := parseCerts(p.Cert)
	if err != nil {
		return nil, nil, err
	}
	key, err := parseKey(p.Key)
	if err != nil {
		return nil, nil, err
	}
	if !sameKey(key.Public(), chain[0].PublicKey) {
		return nil, nil, errors.New("the private key does not belong to the first certificate")
	}
	return chain, key, nil
}

func sameKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}

func blocks(text string) []*pem.Block {
	var all []*pem.Block
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		all = append(all, block)
	}
	return all
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// parseCerts returns at least one certificate, or an error.
func parseCerts(text string) ([]*x509.Certificate, error) {
	certs, err := certutil.ParseCertsPEM([]byte(text))
	switch {
	case err == nil:
		return certs, nil
	case joinCerts(text) == "":
		return nil, errors.New("no PEM certificate found")
	}
	return nil, fmt.Errorf("certificate %d is unreadable: %w", len(certs)+1, err)
}

// joinCerts returns each certificate of the texts once, and drops all else, such as a key pasted beside them.
func joinCerts(texts ...string) string {
	var out strings.Builder
	seen := map[string]bool{}
	for _, text := range texts {
		for _, block := range blocks(text) {
			if block.Type == "CERTIFICATE" && !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				out.WriteString(encode(block.Type, block.Bytes))
			}
		}
	}
	return out.String()
}

// verifyChain checks the first certificate, with the others as intermediates.
func verifyChain(chain, roots []*x509.Certificate, usage x509.ExtKeyUsage, now time.Time) error {
	_, err := chain[0].Verify(x509.VerifyOptions{
		Roots: certPool(roots), Intermediates: certPool(chain[1:]),
		CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage},
	})
	return err
}

func certPool(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, c := range certs {
		pool.AddCert(c)
	}
	return pool
}

func parseKey(text string) (crypto.Signer, error) {
	for _, block := range blocks(text) {
		if !strings.HasSuffix(block.Type, "PRIVATE KEY") {
			continue
		}
		if block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["Proc-Type"] != "" {
			return nil, errors.New("the private key has a passphrase: remove it with `openssl pkey`")
		}
		return parseKeyDER(block.Bytes)
	}
	return nil, errors.New("no PEM private key found")
}

// parseKeyDER offers the key under every label. TLS servers ignore the label, so custom keys work with a wrong one.
func parseKeyDER(der []byte) (crypto.Signer, error) {
	key, err := keyutil.ParsePrivateKeyPEM([]byte(encode(keyutil.ECPrivateKeyBlockType, der) +
		encode(keyutil.RSAPrivateKeyBlockType, der) + encode(keyutil.PrivateKeyBlockType, der)))
	if err != nil {
		return nil, errors.New("the private key is not valid PKCS#1, SEC 1 or PKCS#8")
	}
	switch key.(type) {
	case *rsa.PrivateKey, *ecdsa.PrivateKey:
		return key.(crypto.Signer), nil
	}
	return nil, errors.New("the private key must be RSA or ECDSA")
}

// newKey makes an RSA key if asked, else a P-256 one, and returns its PEM too.
func newKey(kind x509.PublicKeyAlgorithm) (crypto.Signer, string, error) {
	if kind == x509.RSA {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		if err != nil {
			return nil, "", err
		}
		return key, encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, "", err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, encode("EC PRIVATE KEY", der), err
}
