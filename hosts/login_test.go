package hosts

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"rke/internal/pure/config"
)

func (s *server) nodeWithKeyAt(path string) config.Node {
	node := s.node()
	node.SSHKey, node.SSHKeyPath = "", path
	return node
}

func startAgent(t *testing.T, key testKey) {
	keys := agent.NewKeyring()
	must(0, keys.Add(agent.AddedKey{PrivateKey: key.private}))
	listener := must(net.Listen("unix", filepath.Join(t.TempDir(), "a")))
	t.Cleanup(func() { _ = listener.Close() })
	t.Setenv("SSH_AUTH_SOCK", listener.Addr().String())
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = agent.ServeAgent(keys, conn) }()
		}
	}()
}

func TestAnOversizedKeyIsRefusedAndNotCutShort(t *testing.T) {
	path, key := filepath.Join(t.TempDir(), "key"), newKey().pem()
	for size, refused := range map[int]bool{maxKeySize: false, maxKeySize + 1: true} {
		must(0, os.WriteFile(path, []byte(key+strings.Repeat("\n", size-len(key))), 0o600))
		if _, err := (source{path: path}).read(); (err != nil) != refused {
			t.Errorf("a file of %d bytes: %v", size, err)
		}
	}
}

func TestKeysInlineByPathAndByDefault(t *testing.T) {
	for name, key := range map[string]testKey{
		"id_rsa":     keyOf(must(rsa.GenerateKey(rand.Reader, 2048))),
		"id_ecdsa":   keyOf(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))),
		"id_ed25519": newKey(),
	} {
		newHome(t, map[string]string{name: key.pem()})
		s := (&server{key: key}).start(t)
		for _, node := range []config.Node{s.node(), s.nodeWithKeyAt("~/.ssh/" + name), s.nodeWithKeyAt("")} {
			expect(t, reach(t, newDialer(t, Options{}), node), "")
		}
	}
}

func TestUnusableKeys(t *testing.T) {
	s := (&server{}).start(t)
	newHome(t, map[string]string{"public": s.key.line()})
	d := newDialer(t, Options{})
	expect(t, reach(t, d, s.nodeWithKeyAt("")), BadKey, "id_rsa")
	expect(t, reach(t, d, s.nodeWithKeyAt("~/.ssh/none")), BadKey, "none", "no such file")
	expect(t, reach(t, d, s.nodeWithKeyAt("~/.ssh/public")), BadKey, "private key")
	node := s.nodeWithKeyAt("")
	node.SSHAgentAuth = true
	expect(t, reach(t, d, node), BadKey, "SSH_AUTH_SOCK")
}

func TestPassphrase(t *testing.T) {
	s := (&server{}).start(t)
	newHome(t, map[string]string{"id_rsa": s.key.lockedPEM("sesame"), "id_ecdsa": newKey().pem()})
	node := s.nodeWithKeyAt("~/.ssh/id_rsa")
	expect(t, reach(t, newDialer(t, Options{}), node), BadKey, "needs a passphrase")
	expect(t, reach(t, newDialer(t, Options{}), s.nodeWithKeyAt("")), LoginRefused, "id_ecdsa", "needs a passphrase")

	for answer, want := range map[string]Cause{"sesame": "", "wrong": BadKey} {
		prompts := 0
		d := newDialer(t, Options{Passphrase: func(string) ([]byte, error) { prompts++; return []byte(answer), nil }})
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() {
				if err := reach(t, d, node); CauseOf(err) != want {
					t.Errorf("passphrase %q: %v", answer, err)
				}
			})
		}
		if all.Wait(); prompts != 1 {
			t.Errorf("asked %d times", prompts)
		}
	}
	afterRefusal := newDialer(t, Options{Passphrase: func(string) ([]byte, error) { return []byte("sesame"), nil }})
	expect(t, reach(t, afterRefusal, s.nodeWithKeyAt("")), "")

	startAgent(t, s.key)
	expect(t, reach(t, newDialer(t, Options{}), node), "")
}

func TestAgentNeedsNoKeyFile(t *testing.T) {
	s := (&server{}).start(t)
	newHome(t, nil)
	startAgent(t, s.key)
	node := s.nodeWithKeyAt("~/.ssh/id_rsa")
	node.SSHAgentAuth = true
	expect(t, reach(t, newDialer(t, Options{}), node), "")
}

func TestCertificates(t *testing.T) {
	s, key := (&server{}).start(t), newKey()
	cert := string(ssh.MarshalAuthorizedKey(s.key.certify(key, ssh.UserCert, "rke")))
	newHome(t, map[string]string{"bare": key.pem(), "signed": key.pem(), "signed-cert.pub": cert})
	d, node := newDialer(t, Options{}), s.nodeWithKeyAt("~/.ssh/bare")
	expect(t, reach(t, d, node), LoginRefused)
	expect(t, reach(t, d, s.nodeWithKeyAt("~/.ssh/signed")), "")
	node.SSHCertPath = "~/.ssh/signed-cert.pub"
	expect(t, reach(t, d, node), "")
	node.SSHCert = key.line()
	expect(t, reach(t, d, node), BadKey, "plain public key")
}
