package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"fmt"
)

// CSR returns a signing request for the leaf and its key.
// An existing key is always kept, and so is a request that still matches.
func CSR(l Leaf, existingKey, existingCSR string) (csr, key string, err error) {
	var private crypto.Signer
	if key = existingKey; key == "" {
		private, key, err = newKey(x509.RSA) // every signing service takes RSA
	} else {
		private, err = parseKey(key)
	}
	if err != nil {
		return "", "", fmt.Errorf("%s-key.pem: %w", l.CustomName(), err)
	}
	if requestMatches(existingCSR, l, private) {
		return existingCSR, key, nil
	}
	request := &x509.CertificateRequest{Subject: l.subject()}
	request.DNSNames, request.IPAddresses = l.names()
	der, err := x509.CreateCertificateRequest(rand.Reader, request, private)
	if err != nil {
		return "", "", fmt.Errorf("making the request for %s: %w", l.Name, err)
	}
	return encode("CERTIFICATE REQUEST", der), key, nil
}

func requestMatches(text string, l Leaf, key crypto.Signer) bool {
	all := blocks(text)
	if len(all) != 1 {
		return false
	}
	r, err := x509.ParseCertificateRequest(all[0].Bytes)
	return err == nil && sameKey(key.Public(), r.PublicKey) && l.hasSubject(r.Subject) &&
		l.hasNames(r.DNSNames, r.IPAddresses)
}
