package record

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"testing"
)

// RKE1 passes over a key that it cannot parse, and takes any other for RSA.
func TestTheFenceHasAKeyThatParsesAndIsNotRSA(t *testing.T) {
	guard, err := rke1Guard("")
	if err != nil {
		t.Fatal(err)
	}
	block, _ := pem.Decode([]byte(guard[guardName].Key))
	if block == nil || block.Type != "PRIVATE KEY" {
		t.Fatalf("got %+v", block)
	}
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if _, isRSA := key.(*rsa.PrivateKey); err != nil || isRSA {
		t.Errorf("got %T, %v", key, err)
	}
}
