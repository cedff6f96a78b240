package pki

import (
	"crypto/x509"
	"slices"
	"strings"
	"time"
)

// Check says why have must be replaced, as a clause such as "it is missing", or "" if it can stay.
func (b Bundle) Check(l Leaf, have Pair, now time.Time) (reason string) {
	if have.Cert == "" || have.Key == "" {
		return "it is missing"
	}
	if b.isSupplied(l) {
		return b.checkSupplied(l, have)
	}
	chain, _, err := have.parse()
	if err != nil {
		return "it is damaged: " + err.Error()
	}
	a := b.Authority(l.CA)
	cas, err := parseCerts(a.Signer.Cert)
	if err != nil {
		return "its CA is unreadable: " + err.Error()
	}
	cert, ca := chain[0], cas[0]
	switch {
	case cert.CheckSignatureFrom(ca) != nil:
		return "another CA signed it"
	case a.Cross != "" && !endsWithCross(chain, a.Cross):
		return "it lacks the cross-signed CA"
	case a.Cross == "" && len(chain) > 1:
		return "it still carries the cross-signed CA"
	case !l.hasSubject(cert.Subject):
		return "its subject has changed"
	case !slices.Equal(slices.Sorted(slices.Values(cert.ExtKeyUsage)), l.usages()):
		return "its usages have changed"
	case !l.hasNames(cert.DNSNames, cert.IPAddresses):
		return "its names have changed"
	case predates(cert, b.rotatedAt(l)):
		return "a rotation was asked for"
	}
	return checkDates(cert, ca, now)
}

func endsWithCross(chain []*x509.Certificate, cross string) bool {
	return len(chain) == 2 && encode("CERTIFICATE", chain[1].Raw) == cross
}

func checkDates(cert, ca *x509.Certificate, now time.Time) string {
	switch {
	case now.Before(cert.NotBefore):
		return "it is not valid before " + date(cert.NotBefore)
	case !cert.NotAfter.Before(ca.NotAfter) || !now.Before(ca.NotAfter):
		return "" // a new leaf would last no longer: only a new CA helps
	case now.After(cert.NotAfter):
		return "it expired on " + date(cert.NotAfter)
	case now.Add(RenewBefore).After(cert.NotAfter):
		return "it expires on " + date(cert.NotAfter)
	}
	return ""
}

func (b Bundle) checkSupplied(l Leaf, have Pair) string {
	want, err := b.supplied(l)
	if err != nil {
		return "it is not among the custom certificates"
	}
	same := func(a, b string) bool { return strings.TrimSpace(a) == strings.TrimSpace(b) }
	if !same(have.Cert, want.Cert) || !same(have.Key, want.Key) {
		return "it differs from the custom certificate"
	}
	return ""
}
