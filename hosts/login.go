package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// login says which keys a host may be offered.
type login struct {
	key, cert           source   // from cluster.yml
	keyFiles, certFiles []string // from ~/.ssh/config
	agent               bool
	identitiesOnly      bool
}

// offer is the keys for one login, in the order in which they are tried.
type offer struct {
	signers []ssh.Signer
	names   []string
	locked  []*privateKey
}

func (o *offer) add(signer ssh.Signer, name string) {
	if !slices.ContainsFunc(o.signers, func(s ssh.Signer) bool { return sameKey(s.PublicKey(), signer.PublicKey()) }) {
		o.signers, o.names = append(o.signers, signer), append(o.names, name)
	}
}

func (o *offer) String() string {
	described := make([]string, len(o.signers))
	for i, signer := range o.signers {
		key, note := signer.PublicKey(), ""
		if cert, ok := key.(*ssh.Certificate); ok {
			key, note = cert.Key, fmt.Sprintf(", certificate for %q", cert.ValidPrincipals)
			if cert.ValidBefore < uint64(time.Now().Unix()) {
				note += ", expired"
			}
		}
		described[i] = fmt.Sprintf("%s (%s %s%s)", o.names[i], key.Type(), ssh.FingerprintSHA256(key), note)
	}
	return strings.Join(described, ", ")
}

// offerFor asks for a passphrase only if no key is usable without one, or if those that are have been refused.
func (k *keyring) offerFor(r *route, refused bool) (*offer, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	o, err := k.collect(r.login)
	if err == nil && len(o.locked) > 0 && (refused || len(o.signers) == 0) {
		if err = k.unlock(o.locked[0]); err == nil {
			o, err = k.collect(r.login)
		}
	}
	if err != nil {
		return nil, &Error{Address: r.address, Cause: BadKey, Detail: err.Error(), Err: err,
			Remedy: "check ssh_key_path and ssh_cert_path, or load the key into the agent with ssh-add"}
	}
	return o, nil
}

func (k *keyring) collect(l login) (*offer, error) {
	certs, err := k.certificates(l)
	if err != nil {
		return nil, err
	}
	o := &offer{}
	var problem error
	sources := k.keySources(l)
	for _, s := range sources {
		key, err := k.key(s)
		switch {
		case err != nil && (l.key.given() || !errors.Is(err, fs.ErrNotExist)):
			problem = cmp.Or(problem, err)
		case err != nil:
		case key.signer == nil:
			o.locked = append(o.locked, key)
		default:
			o.addCertified(key.signer, s.String(), append(k.certificateBeside(s), certs...))
		}
	}
	if l.agent || !l.key.given() && !l.identitiesOnly {
		signers, err := k.agent()
		if err != nil && l.agent {
			problem = fmt.Errorf("ssh_agent_auth is on, but the SSH agent cannot be used: %w", err)
		}
		for _, signer := range signers {
			o.addCertified(signer, "agent key", certs)
		}
	}
	if len(o.signers)+len(o.locked) == 0 {
		return nil, cmp.Or(problem, fmt.Errorf("there is no key at any of %v, nor in an SSH agent", sources))
	}
	return o, nil
}

func (o *offer) addCertified(signer ssh.Signer, name string, certs []*ssh.Certificate) {
	for _, cert := range certs {
		if certified, err := ssh.NewCertSigner(cert, signer); err == nil { // else it is another key's
			o.add(certified, name)
		}
	}
	o.add(signer, name)
}

func (k *keyring) keySources(l login) (sources []source) {
	if l.key.given() {
		return []source{l.key}
	}
	for _, path := range l.keyFiles {
		sources = append(sources, source{path: path})
	}
	// RKE1 used id_rsa whatever ~/.ssh/config said, so the defaults follow an IdentityFile.
	if len(sources) == 0 || !l.identitiesOnly {
		for _, name := range []string{"id_rsa", "id_ecdsa", "id_ed25519"} {
			sources = append(sources, source{path: filepath.Join(k.home, ".ssh", name)})
		}
	}
	return sources
}

func (k *keyring) certificates(l login) (certs []*ssh.Certificate, err error) {
	if l.cert.given() {
		key, err := k.publicKey(l.cert)
		if err != nil {
			return nil, fmt.Errorf("the SSH certificate cannot be read: %w", err)
		}
		cert, ok := key.(*ssh.Certificate)
		if !ok {
			return nil, errors.New("the SSH certificate is a plain public key, not a signed -cert.pub")
		}
		return []*ssh.Certificate{cert}, nil
	}
	for _, path := range l.certFiles {
		certs = append(certs, k.optionalCertificate(path)...)
	}
	return certs, nil
}

func (k *keyring) certificateBeside(key source) []*ssh.Certificate {
	if key.text != "" {
		return nil
	}
	return k.optionalCertificate(key.path + "-cert.pub")
}

func (k *keyring) optionalCertificate(path string) []*ssh.Certificate {
	key, _ := k.publicKey(source{path: path})
	if cert, ok := key.(*ssh.Certificate); ok {
		return []*ssh.Certificate{cert}
	}
	return nil
}
