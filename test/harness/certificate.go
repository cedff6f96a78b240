//go:build linux

package harness

import (
	"os"
	"os/exec"
	"testing"
)

// Certificate is a server's certificate and key, and the CA that signed it and nothing else.
type Certificate struct {
	CA                        string // PEM
	CAFile, CertFile, KeyFile string
}

// NewCertificate makes one for names in OpenSSL's form: "DNS:web.test,IP:10.77.0.1".
func (l *Lab) NewCertificate(t testing.TB, names string) Certificate {
	t.Helper()
	dir, err := os.MkdirTemp(l.Dir, "certificate")
	NoError(t, err)
	c := Certificate{CAFile: dir + "/ca.pem", CertFile: dir + "/cert.pem", KeyFile: dir + "/key.pem"}
	issue := func(args ...string) {
		common := []string{"req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"}
		Run(t, exec.Command("openssl", append(common, args...)...)).Must(t)
	}
	caKey := dir + "/ca-key.pem"
	issue("-subj", "/CN=test CA", "-keyout", caKey, "-out", c.CAFile)
	issue("-subj", "/CN=test server", "-keyout", c.KeyFile, "-out", c.CertFile, "-CA", c.CAFile, "-CAkey", caKey,
		"-addext", "basicConstraints=CA:false", "-addext", "subjectAltName="+names)
	c.CA = ReadFile(t, c.CAFile)
	return c
}
