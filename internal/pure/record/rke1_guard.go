package record

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"

	"rke/pki"
)

const guardName = "not-a-key-this-entry-stops-rke1"

// rke1Guard is a bundle for desiredState that stops a forgotten RKE1 job. RKE1 takes a file
// that it cannot parse for a missing one and makes a new CA, so the bundle must parse.
//
// RKE1 panics while it reads a key that is not RSA, which is before it writes the file or
// changes a host. The one here is all zeros and opens nothing. Should RKE1 skip the keys, as it
// does after a setting of a type that it does not expect, `rke up` stops at the CA without a key.
func rke1Guard(caCert string) (map[string]entry, error) {
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		return nil, err
	}
	return map[string]entry{
		pki.KubeCAName: {Name: pki.KubeCAName, Cert: caCert},
		guardName:      {Name: guardName, Key: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))},
	}, nil
}
