//go:build linux

package harness

import (
	"strings"
	"testing"
	"time"

	"rke/internal/pure/record"
)

// Record is the content of the state file.
func (c *Cluster) Record(t testing.TB) record.Record {
	t.Helper()
	r, err := record.Decode([]byte(c.ReadFile(t, "cluster.rkestate")))
	NoError(t, err)
	return r
}

// ListedCertificate is an entry of `rke cert list`.
type ListedCertificate struct {
	Host, Name, Issuer string
	CA, Expired        bool
	NotAfter           time.Time
}

// ListCertificates returns what `rke cert list` prints.
func (c *Cluster) ListCertificates(t testing.TB) []ListedCertificate {
	t.Helper()
	var list struct{ Certificates []ListedCertificate }
	Run(t, c.Command("cert", "list", "--output", "json")).Must(t).JSON(t, &list)
	if len(list.Certificates) == 0 {
		t.Fatal("rke cert list names no certificate")
	}
	return list.Certificates
}

// StoredSecret is a Secret whose value can be recognised in etcd.
type StoredSecret struct {
	cluster     *Cluster
	name, value string
}

// StoreSecret creates a Secret in the default namespace.
func (c *Cluster) StoreSecret(t testing.TB, name string) StoredSecret {
	t.Helper()
	s := StoredSecret{c, name, "the-value-of-" + name}
	c.Kubectl(t, "create", "secret", "generic", name, "--from-literal=value="+s.value)
	return s
}

// Key checks that every API server can read the Secret, and returns the provider and key that etcd's
// raw value names, such as "aescbc:v1:k-1". That is "" if, and only if, the value lies there in clear.
func (s StoredSecret) Key(t testing.TB) string {
	t.Helper()
	c := s.cluster
	for _, host := range c.Hosts(ControlPlane) {
		c.Via(host).AwaitKubectl(t, s.value, "get", "secret", s.name, "-o=go-template={{base64decode .data.value}}")
	}
	raw, err := c.Lab.Host(c.Hosts(Etcd)[0]).Etcdctl("get", "--print-value-only", "/registry/secrets/default/"+s.name)
	NoError(t, err)
	envelope, encrypted := strings.CutPrefix(raw, "k8s:enc:")
	if encrypted == strings.Contains(raw, s.value) {
		t.Fatalf("etcd holds neither ciphertext nor the value: %q", raw)
	}
	if !encrypted {
		return ""
	}
	return strings.Join(strings.SplitN(envelope, ":", 4)[:3], ":")
}
