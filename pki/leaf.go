package pki

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// Leaf describes a certificate that a component needs.
type Leaf struct {
	Name                     string
	SuppliedAs               string // the name of its custom certificate, if that is not Name
	Service                  string // the --service value that rotates it
	CA                       CA
	CommonName, Organization string
	SANs                     []string
	Server, Client           bool
}

// CertFile is the certificate's path below a host's Kubernetes directory.
func (l Leaf) CertFile() string { return "ssl/" + l.Name + ".pem" }

// KeyFile is the key's path below a host's Kubernetes directory.
func (l Leaf) KeyFile() string { return "ssl/" + l.Name + "-key.pem" }

// CustomName is the name under which the leaf is requested and supplied.
func (l Leaf) CustomName() string { return cmp.Or(l.SuppliedAs, l.Name) }

// AdminLeaf describes the certificate in the administrator's kubeconfig.
func AdminLeaf() Leaf {
	return Leaf{Name: AdminName, CommonName: AdminName, Organization: "system:masters", Client: true}
}

func (l Leaf) subject() pkix.Name {
	name := pkix.Name{CommonName: l.CommonName}
	if l.Organization != "" {
		name.Organization = []string{l.Organization}
	}
	return name
}

func (l Leaf) hasSubject(name pkix.Name) bool {
	return name.CommonName == l.CommonName && slices.Equal(name.Organization, l.subject().Organization)
}

func (l Leaf) usages() []x509.ExtKeyUsage {
	var usages []x509.ExtKeyUsage
	if l.Server {
		usages = append(usages, x509.ExtKeyUsageServerAuth)
	}
	if l.Client {
		usages = append(usages, x509.ExtKeyUsageClientAuth)
	}
	return usages
}

func (l Leaf) names() (dns []string, ips []net.IP) {
	for _, name := range canonicalNames(l.SANs, nil) {
		if ip := net.ParseIP(name); ip != nil {
			ips = append(ips, ip)
		} else {
			dns = append(dns, name)
		}
	}
	return dns, ips
}

func (l Leaf) hasNames(dns []string, ips []net.IP) bool {
	return slices.Equal(canonicalNames(l.SANs, nil), canonicalNames(dns, ips))
}

// canonicalNames makes lists comparable whatever their order, case, repeats and spelling of addresses.
func canonicalNames(names []string, ips []net.IP) []string {
	all := make([]string, 0, len(names)+len(ips))
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			all = append(all, ip.String())
		} else if name != "" {
			all = append(all, strings.ToLower(name))
		}
	}
	for _, ip := range ips {
		all = append(all, ip.String())
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (l Leaf) template(now time.Time) *x509.Certificate {
	t := template(l.CommonName, now)
	t.Subject, t.ExtKeyUsage = l.subject(), l.usages()
	t.DNSNames, t.IPAddresses = l.names()
	return t
}

// Issue makes a key and a certificate for the leaf, or returns the supplied ones.
// The key is of the CA's type, because a cluster's cipher settings may allow no other.
func (b Bundle) Issue(l Leaf, now time.Time) (Pair, error) {
	if b.isSupplied(l) {
		return b.supplied(l)
	}
	a := b.Authority(l.CA)
	ca, err := a.Signer.signer()
	if err != nil {
		return Pair{}, fmt.Errorf("cannot issue %s: its CA is unusable: %w", l.Name, err)
	}
	if ca.expired(now) {
		return Pair{}, fmt.Errorf("cannot issue %s: %w", l.Name, expiredError(ca.cert))
	}
	t := l.template(now)
	t.SerialNumber = serialFor(b.rotatedAt(l))
	pair, err := ca.issue(t, ca.cert.PublicKeyAlgorithm)
	if err != nil {
		return Pair{}, fmt.Errorf("cannot issue %s: %w", l.Name, err)
	}
	pair.Cert += a.Cross
	return pair, nil
}

func expiredError(ca *x509.Certificate) error {
	return fmt.Errorf("the CA %q expired on %s: replace it with `rke cert rotate --rotate-ca`", ca.Subject.CommonName,
		date(ca.NotAfter))
}

// WithAdmin returns the bundle with a valid administrator's certificate.
func (b Bundle) WithAdmin(now time.Time) (Bundle, bool, error) {
	if b.Check(AdminLeaf(), b.Admin, now) == "" {
		return b, false, nil
	}
	admin, err := b.Issue(AdminLeaf(), now)
	if err != nil {
		return b, false, err
	}
	b.Admin = admin
	return b, true, nil
}
