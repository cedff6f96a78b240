//go:build bench

package bench

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"rke/test/harness"
)

type connection = io.ReadWriteCloser

// dialer connects to "host:port", or to the path of a socket.
type dialer func(target string) (connection, error)

// sshServer logs one key in and forwards to ports and sockets, which is all that rke asks of sshd.
type sshServer struct {
	address, port, keyLine string
	config                 *ssh.ServerConfig
	dial                   dialer
	logins                 atomic.Int64

	mu                    sync.Mutex
	unauthenticated, most int
}

func startSSHServer(b *testing.B, address string, authorized ssh.PublicKey, dial dialer) *sshServer {
	_, private, err := ed25519.GenerateKey(nil)
	harness.NoError(b, err)
	hostKey, err := ssh.NewSignerFromKey(private)
	harness.NoError(b, err)
	listener, err := net.Listen("tcp", address+":0")
	harness.NoError(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	checkKey := func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), authorized.Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}
	s := &sshServer{
		address: address, port: fmt.Sprint(listener.Addr().(*net.TCPAddr).Port), dial: dial,
		keyLine: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(hostKey.PublicKey()))),
		config:  &ssh.ServerConfig{PublicKeyCallback: checkKey},
	}
	s.config.AddHostKey(hostKey)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.countUnauthenticated(1)
			go s.serve(conn)
		}
	}()
	return s
}

func (s *sshServer) countUnauthenticated(change int) (most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unauthenticated += change
	s.most = max(s.most, s.unauthenticated)
	return s.most
}

func (s *sshServer) mostUnauthenticated() int { return s.countUnauthenticated(0) }

func (s *sshServer) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	_, channels, requests, err := ssh.NewServerConn(conn, s.config)
	if s.countUnauthenticated(-1); err != nil {
		return
	}
	s.logins.Add(1)
	go ssh.DiscardRequests(requests)
	for channel := range channels {
		go s.forward(channel)
	}
}

func (s *sshServer) forward(request ssh.NewChannel) {
	target, err := forwardTarget(request)
	var backend connection
	if err == nil {
		backend, err = s.dial(target)
	}
	if err != nil {
		_ = request.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer func() { _ = backend.Close() }()
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go func() {
		_, _ = io.Copy(channel, backend)
		_ = channel.Close()
	}()
	_, _ = io.Copy(backend, channel)
}

// forwardTarget is "host:port", or the path of a socket.
func forwardTarget(request ssh.NewChannel) (string, error) {
	var to struct {
		Host string
		Port uint32
		Rest []byte `ssh:"rest"`
	}
	switch err := ssh.Unmarshal(request.ExtraData(), &to); {
	case err != nil:
		return "", err
	case request.ChannelType() == "direct-tcpip":
		return net.JoinHostPort(to.Host, fmt.Sprint(to.Port)), nil
	}
	return to.Host, nil
}

func dialLoopback(target string) (connection, error) {
	if to, err := netip.ParseAddrPort(target); err != nil || !to.Addr().IsLoopback() {
		return nil, fmt.Errorf("%s is not a simulated host", target)
	}
	return net.Dial("tcp", target)
}

// pipeListener gives one in-process server the connections of every host.
type pipeListener struct {
	conns  chan net.Conn
	closed <-chan struct{}
}

// hostConn is a connection that was made on a host.
type hostConn struct {
	net.Conn
	host *simulatedHost
}

func newPipeListener(b *testing.B) pipeListener {
	return pipeListener{make(chan net.Conn), b.Context().Done()}
}

func (l pipeListener) dial(h *simulatedHost) (connection, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- hostConn{far, h}:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (pipeListener) Close() error   { return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }
