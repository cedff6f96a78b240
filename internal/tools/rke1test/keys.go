package rke1test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"time"
)

type pair struct {
	cert *x509.Certificate
	key  *rsa.PrivateKey
}

func (p pair) certPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.cert.Raw})
}

func (p pair) keyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(p.key)})
}

// secrets are what RKE1 generates for a cluster.
type secrets struct {
	pairs  map[string]pair // by RKE1's names
	aesKey []byte
}

const aesKeyName = "k-ab12c"

func newSecrets() secrets {
	ca, proxyCA := newCA("kube-ca"), newCA("kube-apiserver-requestheader-ca")
	leafKey := newKey() // most leaves share one, because RSA keys are slow to make
	client := func(name string, groups ...string) pair {
		return ca.sign(leaf(name, groups, x509.ExtKeyUsageClientAuth), leafKey)
	}
	api := ca.sign(server("kube-apiserver"), newKey())
	proxy := leaf("kube-apiserver-proxy-client", nil, x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth)
	pairs := map[string]pair{
		"kube-ca":                         ca,
		"kube-apiserver-requestheader-ca": proxyCA,
		"kube-apiserver-proxy-client":     proxyCA.sign(proxy, leafKey),
		"kube-apiserver":                  api,
		"kube-service-account-token":      api, // RKE1 signs tokens with the API server's first key
		"kube-admin":                      client("kube-admin", "system:masters"),
		"kube-node":                       client("system:node", "system:nodes"),
		"kube-controller-manager":         client("system:kube-controller-manager"),
		"kube-scheduler":                  client("system:kube-scheduler"),
		"kube-proxy":                      client("system:kube-proxy"),
	}
	for _, h := range hosts() {
		pairs[h.etcdPair()] = ca.sign(server("kube-etcd"), leafKey)
	}
	return secrets{pairs: pairs, aesKey: []byte((rand.Text() + rand.Text())[:32])}
}

func (s secrets) encryptionConfig() string {
	return fmt.Sprintf(string(read("cluster/encryption.yaml")), aesKeyName, base64.StdEncoding.EncodeToString(s.aesKey))
}

func newKey() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) }

func newCA(name string) pair {
	ca := pair{cert: leaf(name, nil), key: newKey()}
	ca.cert.IsCA, ca.cert.BasicConstraintsValid = true, true
	ca.cert.KeyUsage |= x509.KeyUsageCertSign
	return ca.sign(ca.cert, ca.key)
}

func (p pair) sign(template *x509.Certificate, key *rsa.PrivateKey) pair {
	der := must(x509.CreateCertificate(rand.Reader, template, p.cert, key.Public(), p.key))
	return pair{cert: must(x509.ParseCertificate(der)), key: key}
}

func leaf(name string, groups []string, usages ...x509.ExtKeyUsage) *x509.Certificate {
	made := time.Now().AddDate(0, 0, -30)
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, Organization: groups},
		NotBefore: made, NotAfter: made.AddDate(0, 0, 3650),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment, ExtKeyUsage: usages,
	}
}

// server has the names that RKE1 gives to etcd and the API server alike.
func server(name string) *x509.Certificate {
	cert := leaf(name, nil, x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth)
	cert.DNSNames = strings.Fields(
		"localhost kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.cluster.local")
	cert.IPAddresses = []net.IP{net.ParseIP("127.0.0.1"), net.ParseIP("10.43.0.1")}
	for _, h := range hosts() {
		cert.DNSNames = append(cert.DNSNames, h.name)
		cert.IPAddresses = append(cert.IPAddresses, net.ParseIP(h.address))
	}
	return cert
}
