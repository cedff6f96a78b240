package pki

import (
	"crypto/ed25519"
	"crypto/x509"
	"testing"
	"time"
)

func TestKeysOpenUnderAnyLabel(t *testing.T) {
	for _, kind := range []x509.PublicKeyAlgorithm{x509.RSA, x509.ECDSA} {
		key, text, err := newKey(kind)
		if err != nil {
			t.Fatal(err)
		}
		for _, der := range [][]byte{blocks(text)[0].Bytes, must(x509.MarshalPKCS8PrivateKey(key))} {
			for _, label := range []string{"PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"} {
				got, err := parseKey(encode("EC PARAMETERS", []byte{1}) + encode(label, der))
				if err != nil || !sameKey(got.Public(), key.Public()) {
					t.Errorf("%s as %s: %v", kind, label, err)
				}
			}
		}
	}
}

func TestUnusablePEMIsNamed(t *testing.T) {
	edwards := must(x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))
	for text, want := range map[string]string{
		"text":                           "no PEM private key",
		encode("PRIVATE KEY", []byte{1}): "not valid PKCS#1",
		encode("ENCRYPTED PRIVATE KEY", []byte{1}): "has a passphrase",
		encode("PRIVATE KEY", edwards):             "must be RSA or ECDSA",
	} {
		_, err := parseKey(text)
		wantError(t, err, want)
	}
	ca, damaged := must(newCA("ca", x509.ECDSA, time.Now())), encode("CERTIFICATE", []byte{1})
	for text, want := range map[string]string{
		ca.Key:            "no PEM certificate",
		damaged:           "certificate 1 is unreadable",
		ca.Cert + damaged: "certificate 2 is unreadable",
	} {
		_, err := parseCerts(text)
		wantError(t, err, want)
	}
}
