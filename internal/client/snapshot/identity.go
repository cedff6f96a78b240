package snapshot

import (
	"bytes"
	"errors"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"

	"rke/internal/pure/config"
)

// Identity is a private key that may open a snapshot.
type Identity = age.Identity

// ParseIdentities reads what age-keygen wrote, or an SSH private key. passphrase may be nil.
// Its errors never quote the text.
func ParseIdentities(file []byte, passphrase func() ([]byte, error)) ([]Identity, error) {
	text, err := config.ToUTF8(file)
	if err != nil {
		return nil, err
	}
	if identities, err := age.ParseIdentities(bytes.NewReader(text)); err == nil {
		return identities, nil
	}
	identity, err := agessh.ParseIdentity(text)
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	switch {
	case isLocked && (passphrase == nil || locked.PublicKey == nil):
		return nil, errors.New("has a passphrase, which is asked only on a terminal and for OpenSSH's own format")
	case isLocked:
		identity, err = agessh.NewEncryptedSSHIdentity(locked.PublicKey, text, passphrase)
	}
	if err != nil {
		return nil, errors.New("holds no private key: give the file that age-keygen wrote, " +
			"or an Ed25519 or RSA key of SSH, and not its .pub")
	}
	return []Identity{identity}, nil
}
