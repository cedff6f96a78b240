package hosts

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"rke/internal/pure/config"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type testKey struct {
	ssh.Signer
	private crypto.PrivateKey
}

func keyOf(private crypto.PrivateKey) testKey {
	return testKey{must(ssh.NewSignerFromKey(private)), private}
}

func newKey() testKey {
	seed := make([]byte, ed25519.SeedSize)
	must(rand.Read(seed))
	return keyOf(ed25519.NewKeyFromSeed(seed))
}

func (k testKey) pem() string {
	return string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(k.private, ""))))
}

func (k testKey) lockedPEM(passphrase string) string {
	return string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(k.private, "", []byte(passphrase)))))
}

func (k testKey) line() string { return pin{key: k.PublicKey()}.String() }

func (k testKey) certify(key testKey, kind uint32, principal string) *ssh.Certificate {
	cert := &ssh.Certificate{
		Key: key.PublicKey(), CertType: kind, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity,
	}
	return must(cert, cert.SignCert(rand.Reader, k))
}

// newHome gives the test a home with these files under .ssh, and no agent.
func newHome(t testing.TB, files map[string]string) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("SSH_AUTH_SOCK", "")
	must(0, os.Mkdir(filepath.Join(home, ".ssh"), 0o700))
	for name, text := range files {
		must(0, os.WriteFile(filepath.Join(home, ".ssh", name), []byte(text), 0o600))
	}
}

func newDialer(t testing.TB, o Options) *Dialer {
	d := NewDialer(o)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// server answers as OpenSSH does. Its Docker socket echoes.
type server struct {
	// pamIsDone, if set, holds back every answer after the login.
	pamIsDone    <-chan time.Time
	key          testKey // lets user "rke" in, itself or as a certificate authority
	hostKeys     []ssh.Signer
	listen       string
	names        map[string]string // the only TCP targets that it reaches
	noForwarding bool
	noDocker     bool
	sftpStatus   byte // 0: no SFTP

	port        string
	connections atomic.Int32
	hangUps     atomic.Int32 // how many connections to drop, as a booting host does
	cut         atomic.Bool
}

func (s *server) start(t testing.TB) *server {
	if s.key.Signer == nil {
		s.key = newKey()
	}
	if s.hostKeys == nil {
		s.hostKeys = []ssh.Signer{newKey()}
	}
	if s.listen == "" {
		s.listen = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(s.listen, "0"))
	if err != nil {
		t.Skipf("cannot listen on %s: %v", s.listen, err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	s.port = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.serve(cuttable{conn, &s.cut})
		}
	}()
	return s
}

func (s *server) endpoint() string { return net.JoinHostPort(s.listen, s.port) }

func (s *server) node() config.Node {
	return config.Node{Address: s.listen, HostnameOverride: "node1", Port: s.port, User: "rke", SSHKey: s.key.pem()}
}

type cuttable struct {
	net.Conn
	cut *atomic.Bool
}

func (c cuttable) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (s *server) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	s.connections.Add(1)
	if s.hangUps.Add(-1) >= 0 {
		return
	}
	c := &ssh.ServerConfig{PublicKeyCallback: func(meta ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if cert, ok := key.(*ssh.Certificate); ok {
			key = cert.SignatureKey
		}
		if meta.User() != "rke" || !sameKey(key, s.key.PublicKey()) {
			return nil, errors.New("refused")
		}
		return nil, nil
	}}
	for _, key := range s.hostKeys {
		c.AddHostKey(key)
	}
	_, channels, requests, err := ssh.NewServerConn(conn, c)
	if err != nil {
		return
	}
	if s.pamIsDone != nil {
		<-s.pamIsDone
	}
	go ssh.DiscardRequests(requests)
	for request := range channels {
		go s.open(request)
	}
}

func (s *server) open(request ssh.NewChannel) {
	switch kind := request.ChannelType(); {
	case kind == "direct-tcpip":
		s.forward(request)
	case kind == "session":
		s.sftp(request)
	case s.noDocker || s.noForwarding:
		_ = request.Reject(ssh.ConnectionFailed, "open failed")
	default:
		if channel, _, err := request.Accept(); err == nil {
			relay(channel, channel)
		}
	}
}

func relay(to io.WriteCloser, from io.Reader) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}

func (s *server) forward(request ssh.NewChannel) {
	var target struct {
		Host string
		Rest []byte `ssh:"rest"`
	}
	must(0, ssh.Unmarshal(request.ExtraData(), &target))
	switch {
	case s.noForwarding:
		_ = request.Reject(ssh.Prohibited, "open failed")
	case s.names[target.Host] != "":
		conn := must(net.Dial("tcp", s.names[target.Host]))
		if channel, _, err := request.Accept(); err == nil {
			go relay(conn, channel)
			relay(channel, conn)
		}
	case net.ParseIP(target.Host) == nil:
		_ = request.Reject(ssh.ConnectionFailed, "Name or service not known")
	default:
		_ = request.Reject(ssh.ConnectionFailed, "Connection refused")
	}
}

func (s *server) sftp(request ssh.NewChannel) {
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	for r := range requests {
		_ = r.Reply(r.Type == "subsystem" && s.sftpStatus != 0, nil)
		_, _ = channel.Write([]byte{0, 0, 0, 5, 2, 0, 0, 0, 3, 0, 0, 0, 9, 101, 0, 0, 0, 0, 0, 0, 0, s.sftpStatus})
	}
}

// reach logs in and sends a word to Docker and back.
func reach(t testing.TB, d *Dialer, node config.Node) error {
	host, err := d.Connect(t.Context(), node, 0)
	if err != nil {
		return err
	}
	defer func() { _ = host.Close() }()
	return echo(t, host)
}

func echo(t testing.TB, host *Host) error {
	conn, err := host.DialDocker(t.Context())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	must(io.WriteString(conn, "ping"))
	must(0, conn.(interface{ CloseWrite() error }).CloseWrite())
	got, err := io.ReadAll(conn)
	if string(got) != "ping" {
		t.Errorf("Docker answered %q", got)
	}
	return err
}

// expect checks an error's cause and words; the cause "" expects success.
func expect(t testing.TB, err error, cause Cause, words ...string) {
	t.Helper()
	if CauseOf(err) != cause || cause == "" && err != nil {
		t.Fatalf("got %v, want cause %q", err, cause)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}
