package pki

import (
	"bytes"
	"crypto/x509"
	"slices"
)

// Revives reports whether going back from present to b would trust a CA that a rotation has dropped, or have one
// sign that a rotation has replaced.
func (b Bundle) Revives(present Bundle) bool {
	theirs, err := parseCerts(b.Kube.Trust())
	ours, oursErr := parseCerts(present.Kube.Trust())
	if err != nil || oursErr != nil {
		return false
	}
	replaced, _ := parseCerts(present.Kube.Old)
	// A CA that is newer than the present one is not retired: present is the older of the two.
	dropped := func(c *x509.Certificate) bool { return !among(ours, c) && !c.NotBefore.After(ours[0].NotBefore) }
	return among(replaced, theirs[0]) || slices.ContainsFunc(theirs, dropped)
}

// among compares keys, so a renewed CA is the same CA.
func among(certs []*x509.Certificate, c *x509.Certificate) bool {
	return slices.ContainsFunc(certs, func(other *x509.Certificate) bool {
		return bytes.Equal(c.RawSubjectPublicKeyInfo, other.RawSubjectPublicKeyInfo)
	})
}

// HasOtherCA reports whether a list of trusted CAs has one that is not among the wanted.
func HasOtherCA(listPEM, wantedPEM string) bool {
	if listPEM == wantedPEM {
		return false
	}
	list, err := parseCerts(listPEM)
	wanted, wantedErr := parseCerts(wantedPEM)
	return err == nil && wantedErr == nil &&
		slices.ContainsFunc(list, func(c *x509.Certificate) bool { return !among(wanted, c) })
}
