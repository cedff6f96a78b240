package plan_test

import (
	"crypto/x509"
	"encoding/pem"
	"strings"
	"sync"
	"time"

	"rke/internal/pure/machine"
)

// parsedCertificates is by the first byte of a file's content, which is never changed in place.
var parsedCertificates sync.Map

// certificate returns the one that a flag names, or nil.
func (c *container) certificate(flag string) *x509.Certificate {
	content := c.files[strings.TrimPrefix(c.flag(flag), machine.ConfigDir+"/")].Content
	if len(content) == 0 {
		return nil
	}
	if cert, ok := parsedCertificates.Load(&content[0]); ok {
		return cert.(*x509.Certificate)
	}
	block, _ := pem.Decode(content)
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		panic(err)
	}
	parsedCertificates.Store(&content[0], cert)
	return cert
}

// hasValidCertificates goes by the hosts' clock.
func (c *container) hasValidCertificates(now time.Time) bool {
	for _, flag := range []string{"cert-file", "tls-cert-file"} {
		if cert := c.certificate(flag); cert != nil && (now.Before(cert.NotBefore) || now.After(cert.NotAfter)) {
			return false
		}
	}
	return true
}
