package hosts

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	utilio "k8s.io/utils/io"
)

const (
	maxKeySize   = 1 << 20
	agentTimeout = 3 * time.Second
)

// AskOnce lets several Dialers share one answer to a prompt, which may be nil.
func AskOnce(prompt func(keyPath string) ([]byte, error)) func(keyPath string) ([]byte, error) {
	if prompt == nil {
		return nil
	}
	var once sync.Once
	var answer parsed[[]byte]
	return func(keyPath string) ([]byte, error) {
		once.Do(func() { answer.value, answer.err = prompt(keyPath) })
		return answer.value, answer.err
	}
}

// source is a key or certificate, inline or in a file. Inline text wins.
type source struct{ path, text string }

func (s source) given() bool { return s != source{} }

func (s source) String() string {
	if s.text != "" {
		return "the inline key"
	}
	return s.path
}

func (s source) read() ([]byte, error) {
	if s.text != "" {
		return []byte(s.text), nil
	}
	file, err := os.Open(s.path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := utilio.ReadAtMost(file, maxKeySize+1)
	if errors.Is(err, utilio.ErrLimitReached) {
		return nil, fmt.Errorf("%s is larger than %d MiB, so it is no SSH key or certificate", s, maxKeySize>>20)
	}
	return data, err
}

type parsed[T any] struct {
	value T
	err   error
}

// privateKey has no signer while it is locked by a passphrase.
type privateKey struct {
	source source
	pem    []byte
	public ssh.PublicKey // may be nil while locked
	signer ssh.Signer
	err    error // why it stays locked
}

// keyring reads each key and certificate once, and asks for at most one passphrase. Its methods need mu held.
type keyring struct {
	mu        sync.Mutex
	home      string
	prompt    func(keyPath string) ([]byte, error)
	keys      map[source]parsed[*privateKey]
	public    map[source]parsed[ssh.PublicKey]
	agentKeys *parsed[[]ssh.Signer]
	life      lifetime
}

func (k *keyring) key(s source) (*privateKey, error) {
	p, ok := k.keys[s]
	if !ok {
		p.value, p.err = k.parseKey(s)
		k.keys[s] = p
	}
	return p.value, p.err
}

func (k *keyring) parseKey(s source) (*privateKey, error) {
	pem, err := s.read()
	if err != nil {
		return nil, err
	}
	key := &privateKey{source: s, pem: pem}
	if key.signer, err = ssh.ParsePrivateKey(pem); err == nil {
		key.public = key.signer.PublicKey()
		return key, nil
	}
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	if isLocked {
		key.public = locked.PublicKey
	}
	// A public key, or a hardware key's handle, stands for its private half in the agent.
	for _, candidate := range []source{s, {path: s.path + ".pub"}} {
		if key.public == nil && (candidate == s || s.text == "") {
			key.public, _ = k.publicKey(candidate)
		}
	}
	if key.signer = k.inAgent(key.public); key.signer == nil && !isLocked {
		return nil, fmt.Errorf("%s is not an RSA, ECDSA or ed25519 private key in OpenSSH or PEM form (%w)", s, err)
	}
	return key, nil
}

func (k *keyring) publicKey(s source) (ssh.PublicKey, error) {
	p, ok := k.public[s]
	if !ok {
		var line []byte
		if line, p.err = s.read(); p.err == nil {
			p.value, _, _, _, p.err = ssh.ParseAuthorizedKey(line)
		}
		k.public[s] = p
	}
	return p.value, p.err
}

func (k *keyring) unlock(key *privateKey) error {
	if key.signer != nil || key.err != nil {
		return key.err
	}
	if k.prompt == nil {
		return fmt.Errorf("%s needs a passphrase, the SSH agent does not hold it, and there is no terminal to ask on",
			key.source)
	}
	var signer ssh.Signer
	passphrase, err := k.prompt(key.source.String())
	if err == nil {
		signer, err = ssh.ParsePrivateKeyWithPassphrase(key.pem, passphrase)
	}
	if err != nil {
		key.err = fmt.Errorf("the passphrase, asked once a run, does not open %s (%w)", key.source, err)
		return key.err
	}
	key.signer, key.public = signer, signer.PublicKey()
	return nil
}

func (k *keyring) agent() ([]ssh.Signer, error) {
	if k.agentKeys == nil {
		k.agentKeys = &parsed[[]ssh.Signer]{}
		k.agentKeys.value, k.agentKeys.err = k.listAgent()
	}
	return k.agentKeys.value, k.agentKeys.err
}

func (k *keyring) listAgent() ([]ssh.Signer, error) {
	socket := os.Getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return nil, errors.New("SSH_AUTH_SOCK is not set")
	}
	conn, err := net.DialTimeout("unix", socket, agentTimeout)
	if err != nil {
		return nil, err
	}
	k.life.closeAtEnd(conn)
	// Only the listing is timed: signing may wait for the operator to touch a token.
	stuck := time.AfterFunc(agentTimeout, func() { _ = conn.Close() })
	defer stuck.Stop()
	signers, err := agent.NewClient(conn).Signers()
	if err == nil && len(signers) == 0 {
		err = errors.New("it holds no keys")
	}
	return signers, err
}

func (k *keyring) inAgent(public ssh.PublicKey) ssh.Signer {
	if public == nil {
		return nil
	}
	signers, _ := k.agent() // without an agent the key is simply not in it
	for _, signer := range signers {
		if sameKey(signer.PublicKey(), public) {
			return signer
		}
	}
	return nil
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }
