package pki

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"
)

// sessionLifetime is longer than any upgrade.
const sessionLifetime = 7 * day

// APIClient returns the TLS settings with which rke reaches API servers.
// Expiry is never an error here, so that an expired cluster can still be repaired or removed.
func (b Bundle) APIClient(now time.Time) (*tls.Config, error) {
	expiry, _ := Expiry(b.Admin.Cert)
	adminWorks := b.Check(AdminLeaf(), b.Admin, now) == "" && expiry.After(now.Add(sessionLifetime))
	if adminWorks || b.Kube.Signer.Key == "" {
		return clientConfig(b.Kube, b.Admin)
	}
	return sessionConfig(b.Kube, AdminLeaf(), now)
}

// EtcdClient returns the TLS settings with which rke reaches etcd.
func (b Bundle) EtcdClient(now time.Time) (*tls.Config, error) {
	a := b.Authority(EtcdCA)
	l := Leaf{Name: EtcdClientName, CA: EtcdCA, CommonName: EtcdClientName, Client: true}
	if a.Signer.Key != "" {
		return sessionConfig(a, l, now)
	}
	identity, err := b.supplied(l)
	if err != nil {
		return nil, err
	}
	return clientConfig(a, identity)
}

// sessionConfig uses an identity that exists only in memory.
func sessionConfig(a Authority, l Leaf, now time.Time) (*tls.Config, error) {
	ca, err := a.Signer.signer()
	if err != nil {
		return nil, fmt.Errorf("cannot issue %s: its CA is unusable: %w", l.Name, err)
	}
	t := l.template(now)
	t.NotAfter = now.Add(sessionLifetime)
	identity, err := ca.issue(t, x509.ECDSA)
	if err != nil {
		return nil, fmt.Errorf("cannot issue %s: %w", l.Name, err)
	}
	identity.Cert += a.Cross
	return clientConfig(a, identity)
}

func clientConfig(a Authority, identity Pair) (*tls.Config, error) {
	cert, err := tls.X509KeyPair([]byte(identity.Cert), []byte(identity.Key))
	if err != nil {
		return nil, fmt.Errorf("reading the client certificate: %w", err)
	}
	roots, err := parseCerts(a.Trust())
	if err != nil {
		return nil, fmt.Errorf("reading the CA: %w", err)
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: certPool(roots), Certificates: []tls.Certificate{cert},
	}, nil
}

// ClientFromFiles returns the TLS settings of an agent on a host. Call it for each connection: rotations replace
// the files.
func ClientFromFiles(read func(path string) ([]byte, error), caFile, certFile, keyFile string) (*tls.Config, error) {
	ca, caErr := read(caFile)
	cert, certErr := read(certFile)
	key, keyErr := read(keyFile)
	if err := cmp.Or(caErr, certErr, keyErr); err != nil {
		return nil, err
	}
	return clientConfig(Authority{Signer: Pair{Cert: string(ca)}}, Pair{Cert: string(cert), Key: string(key)})
}
