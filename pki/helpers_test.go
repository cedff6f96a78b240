package pki

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func serverLeaf(ca CA) Leaf {
	return Leaf{
		Name: APIServerName, Service: "kube-apiserver", CA: ca, CommonName: APIServerName,
		SANs: []string{"localhost", "127.0.0.1", "fd00::1"}, Server: true, Client: true,
	}
}

// peer is the TLS setting of a component that was last deployed from b.
func peer(b Bundle, ca CA) *tls.Config { return peerWith(b, serverLeaf(ca)) }

func peerWith(b Bundle, l Leaf) *tls.Config {
	config := must(clientConfig(b.Authority(l.CA), must(b.Issue(l, time.Now()))))
	config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	return config
}

func handshake(client, server *tls.Config) error {
	listener := must(tls.Listen("tcp", "127.0.0.1:0", server))
	defer func() { _ = listener.Close() }()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = conn.(*tls.Conn).Handshake()
			_ = conn.Close()
		}
		served <- err
	}()
	client = client.Clone()
	client.ServerName = "127.0.0.1"
	conn := must(net.Dial("tcp", listener.Addr().String()))
	defer func() { _ = conn.Close() }()
	return errors.Join(tls.Client(conn, client).Handshake(), <-served)
}
