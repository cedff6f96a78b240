package plan_test

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"sync"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"rke/internal/pure/machine"
)

// parsedCertificates is by the first byte of a file's content, which is never changed in place.
var parsedCertificates sync.Map

// certificate returns the one that a flag names, or nil.
func (c *container) certificate(flag string) *x509.Certificate {
	content := c.file(flag)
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

func (c *container) file(flag string) []byte {
	path := c.flag(flag)
	if path == "" && c.Name == machine.Kubelet && flag == "tls-cert-file" {
		_, path, _ = strings.Cut(string(c.file("config")), "tlsCertFile: ")
		path, _, _ = strings.Cut(path, "\n")
	}
	return c.files[strings.TrimPrefix(path, machine.ConfigDir+"/")].Content
}

// publishCAs has each API server add its CAs to those that other servers are told to accept. None takes any away.
func (s *site) publishCAs() {
	add := func(list *string, cas []byte) {
		for ca := range strings.SplitAfterSeq(string(cas), "-----END CERTIFICATE-----\n") {
			if !strings.Contains(*list, ca) {
				*list += ca
			}
		}
	}
	for _, h := range s.servers {
		if c := h.process(machine.APIServer); c != nil && s.healthy(h, machine.APIServer) {
			add(&s.api.delegated.ClientCAs, c.file("client-ca-file"))
			add(&s.api.delegated.ProxyCAs, c.file("requestheader-client-ca-file"))
		}
	}
}

var verdicts sync.Map

// accepts reports whether a process would take another's certificate, by the files that each has read.
func (c *container) accepts(caFlag string, other *container, certFlag string) bool {
	cas, chain := c.file(caFlag), other.file(certFlag)
	if len(cas) == 0 || len(chain) == 0 {
		return true
	}
	key := [2]*byte{&cas[0], &chain[0]}
	verdict, known := verdicts.Load(key)
	if !known {
		verdict = signs(string(cas), string(chain))
		verdicts.Store(key, verdict)
	}
	return verdict.(bool)
}

func signs(cas, chain string) bool {
	leaves, _ := certutil.ParseCertsPEM([]byte(chain))
	roots, _ := certutil.ParseCertsPEM([]byte(cas))
	return slices.ContainsFunc(roots, func(ca *x509.Certificate) bool {
		return slices.ContainsFunc(leaves, func(cert *x509.Certificate) bool {
			return bytes.Equal(cert.AuthorityKeyId, ca.SubjectKeyId)
		})
	})
}

// speaksTo reports whether an API server and an etcd member accept each other.
func (c *container) speaksTo(member *container) bool {
	return c.accepts("etcd-cafile", member, "cert-file") && member.accepts("trusted-ca-file", c, "etcd-certfile")
}
