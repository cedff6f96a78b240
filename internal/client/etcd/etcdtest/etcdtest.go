// Package etcdtest runs real etcd members on loopback, with mutual TLS, for tests.
package etcdtest

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"rke/internal/tools/retry"
)

// Program finds a program in the lab's cache by glob patterns, or skips the test.
func Program(t testing.TB, patterns ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped by -short: it runs a real server")
	}
	cache := cmp.Or(os.Getenv("LAB_CACHE"), "/var/cache/rke-lab")
	for _, pattern := range patterns {
		if found, _ := filepath.Glob(filepath.Join(cache, pattern)); len(found) > 0 {
			return found[len(found)-1]
		}
	}
	t.Skipf("skipped: the lab's cache has no %s", patterns[0])
	return ""
}

// EachVersion runs a test in parallel against every minor version that rke supports.
func EachVersion(t *testing.T, test func(t *testing.T, program string)) {
	var versions sync.WaitGroup // these mostly wait, so t.Parallel's limit of one to a core is too low
	defer versions.Wait()
	for minor, patterns := range map[string][]string{
		"3.5": {"etcd/v3.5.*/etcd", "rootfs/usr/bin/etcd"},
		"3.6": {"etcd/v3.6.*/etcd"},
		"3.7": {"etcd/v3.7.*/etcd"},
	} {
		versions.Go(func() { t.Run(minor, func(t *testing.T) { test(t, Program(t, patterns...)) }) })
	}
}

// AnyVersion returns an etcd program, or skips the test.
func AnyVersion(t testing.TB) string {
	t.Helper()
	return Program(t, "etcd/v*/etcd", "rootfs/usr/bin/etcd")
}

// FreeAddress returns a loopback address on which nothing listens.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	// A connection that the server side closed keeps the kernel from offering the port to another test.
	client, err := net.Dial("tcp", listener.Addr().String())
	check(t, err)
	server, err := listener.Accept()
	check(t, err)
	check(t, errors.Join(server.Close(), client.Close(), listener.Close()))
	return listener.Addr().String()
}

// Member is one etcd process.
type Member struct {
	Name, ClientURL, PeerURL, DataDir string
	Keys                              Keys

	program string
	process *exec.Cmd
}

// NewMember chooses a member's addresses and does not start it.
func NewMember(t testing.TB, program, name string, keys Keys) *Member {
	return &Member{
		Name: name, Keys: keys, program: program, DataDir: filepath.Join(t.TempDir(), "data"),
		ClientURL: "https://" + FreeAddress(t), PeerURL: "http://" + FreeAddress(t),
	}
}

// Found starts a cluster of one and waits until it serves.
func Found(t testing.TB, program string, flags ...string) *Member {
	t.Helper()
	m := NewMember(t, program, "founder", NewKeys(t))
	m.Start(t, append(flags, "--initial-cluster=founder="+m.PeerURL)...)
	Eventually(t, func() error {
		dialer := &net.Dialer{Timeout: 5 * time.Second}
		conn, err := tls.DialWithDialer(dialer, "tcp", m.ClientURL[len("https://"):], m.Keys.TLS)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return m
}

// Start runs the member until Stop or the end of the test.
func (m *Member) Start(t testing.TB, flags ...string) {
	t.Helper()
	m.process = exec.Command(m.program, append([]string{
		"--name=" + m.Name, "--data-dir=" + m.DataDir, "--unsafe-no-fsync",
		"--listen-client-urls=" + m.ClientURL, "--advertise-client-urls=" + m.ClientURL,
		"--listen-peer-urls=" + m.PeerURL, "--initial-advertise-peer-urls=" + m.PeerURL,
		"--client-cert-auth", "--trusted-ca-file=" + m.Keys.CertFile,
		"--cert-file=" + m.Keys.CertFile, "--key-file=" + m.Keys.KeyFile,
		"--heartbeat-interval=50", "--election-timeout=500",
	}, flags...)...)
	check(t, m.process.Start())
	t.Cleanup(m.Stop)
}

// Stop kills the member.
func (m *Member) Stop() {
	_ = m.process.Process.Kill()
	_ = m.process.Wait()
}

// Client returns etcd's own client, to put data in.
func (m *Member) Client(t testing.TB) *clientv3.Client {
	t.Helper()
	config := clientv3.Config{Endpoints: []string{m.ClientURL}, TLS: m.Keys.TLS, Logger: zap.NewNop()}
	client, err := clientv3.New(config)
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Eventually fails the test unless try comes to succeed.
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, retry.Until(ctx, 50*time.Millisecond, try))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
