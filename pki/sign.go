package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"math/big"
	"time"
)

const (
	day      = 24 * time.Hour
	lifetime = 3650 * day
	backdate = day // covers a host whose clock is off by a time zone

	// RenewBefore is how long before its end a leaf is replaced.
	RenewBefore = 30 * day
)

// A leaf's serial is serialMark, the time of the last rotation before its issue, and random bytes.
// That shows which hosts a rotation has yet to reach, whatever the clocks say.
const (
	serialMark = "rke"
	serialSize = len(serialMark) + 16
)

func serialFor(rotation time.Time) *big.Int {
	serial := make([]byte, serialSize)
	stamp := serial[copy(serial, serialMark):]
	if !rotation.IsZero() {
		binary.BigEndian.PutUint64(stamp, uint64(rotation.UnixNano()))
	}
	_, _ = rand.Read(stamp[8:]) // never fails
	return new(big.Int).SetBytes(serial)
}

func predates(cert *x509.Certificate, rotation time.Time) bool {
	if rotation.IsZero() {
		return false
	}
	serial := cert.SerialNumber.Bytes()
	stamp, ours := bytes.CutPrefix(serial, []byte(serialMark))
	return !ours || len(serial) != serialSize || int64(binary.BigEndian.Uint64(stamp)) < rotation.UnixNano()
}

func template(commonName string, now time.Time) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: commonName},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
}

func newCA(commonName string, kind x509.PublicKeyAlgorithm, now time.Time) (Pair, error) {
	t := template(commonName, now)
	t.IsCA = true
	t.KeyUsage |= x509.KeyUsageCertSign
	return selfSign(t, kind)
}

func selfSign(t *x509.Certificate, kind x509.PublicKeyAlgorithm) (Pair, error) {
	key, keyPEM, err := newKey(kind)
	if err != nil {
		return Pair{}, err
	}
	cert, err := signer{t, key}.sign(t, key.Public())
	return Pair{Cert: cert, Key: keyPEM}, err
}

// signer is a parsed CA.
type signer struct {
	cert *x509.Certificate
	key  crypto.Signer
}

func (p Pair) signer() (signer, error) {
	chain, key, err := p.parse()
	if err != nil {
		return signer{}, err
	}
	return signer{chain[0], key}, nil
}

func (s signer) expired(now time.Time) bool { return !now.Before(s.cert.NotAfter) }

// sign never lets a certificate outlive its CA.
func (s signer) sign(t *x509.Certificate, public crypto.PublicKey) (string, error) {
	if t.NotAfter.After(s.cert.NotAfter) {
		t.NotAfter = s.cert.NotAfter
	}
	der, err := x509.CreateCertificate(rand.Reader, t, s.cert, public, s.key)
	if err != nil {
		return "", err
	}
	return encode("CERTIFICATE", der), nil
}

func (s signer) issue(t *x509.Certificate, kind x509.PublicKeyAlgorithm) (Pair, error) {
	key, keyPEM, err := newKey(kind)
	if err != nil {
		return Pair{}, err
	}
	if kind == x509.RSA {
		t.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	cert, err := s.sign(t, key.Public())
	return Pair{Cert: cert, Key: keyPEM}, err
}

// crossSign lets those who trust only s verify what next signs.
func (s signer) crossSign(next *x509.Certificate) (string, error) {
	return s.sign(&x509.Certificate{
		RawSubject:            next.RawSubject,
		SubjectKeyId:          next.SubjectKeyId,
		NotBefore:             next.NotBefore,
		NotAfter:              next.NotAfter,
		KeyUsage:              next.KeyUsage,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}, next.PublicKey)
}

func date(t time.Time) string { return t.UTC().Format(time.DateOnly) }
