//go:build linux

package harness

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"path"
	"strings"
	"testing"
	"time"

	"rke/internal/pure/record"
	"rke/pki"
)

// ShortenLeaves signs again, with the state's CAs, those of a host's leaves that match a pattern
// such as "kube-*", to end at the given time.
func (c *Cluster) ShortenLeaves(t testing.TB, host int, pattern string, end time.Time) {
	t.Helper()
	h, r := c.Lab.Host(host), c.Record(t)
	dir := path.Join("/", r.Pinned.PrefixPath, "etc/kubernetes/ssl")
	for key := range strings.FieldsSeq(h.Shell(t, "ls "+dir+"/"+pattern+"-key.pem")) {
		name := strings.TrimSuffix(path.Base(key), "-key.pem")
		if name != pki.KubeCAName && name != pki.ServiceAccountName {
			file := path.Join(dir, name+".pem")
			h.WriteFile(t, file, shortened(t, r.Keys, h.ReadFile(t, file), end))
		}
	}
}

// ExpireEverything leaves the cluster as a reboot finds it after every leaf has expired, the administrator's too.
func (c *Cluster) ExpireEverything(t testing.TB) {
	t.Helper()
	end := time.Now().Add(-time.Hour)
	for _, host := range c.Hosts("") {
		c.ShortenLeaves(t, host, "kube-*", end)
		c.Lab.Host(host).Shell(t, "docker restart -t 0 $(docker ps -q -f name=^kube -f name=^etcd$)")
	}
	r := c.Record(t)
	r.Keys.Admin.Cert = shortened(t, r.Keys, r.Keys.Admin.Cert, end)
	r.Serial++
	state, err := record.Encode(r)
	NoError(t, err)
	c.WriteFile(t, "cluster.rkestate", string(state))
}

func shortened(t testing.TB, keys pki.Bundle, text string, end time.Time) string {
	t.Helper()
	block, _ := pem.Decode([]byte(text))
	leaf, err := x509.ParseCertificate(block.Bytes)
	NoError(t, err)
	for _, name := range []pki.CA{pki.KubeCA, pki.EtcdCA, pki.RequestHeaderCA} {
		signer := keys.Authority(name).Signer
		ca, err := tls.X509KeyPair([]byte(signer.Cert), []byte(signer.Key))
		NoError(t, err)
		if leaf.CheckSignatureFrom(ca.Leaf) == nil {
			leaf.NotAfter = end
			der, err := x509.CreateCertificate(rand.Reader, leaf, ca.Leaf, leaf.PublicKey, ca.PrivateKey)
			NoError(t, err)
			return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
		}
	}
	t.Fatalf("no CA of the state signed %s", leaf.Subject)
	return ""
}
