package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/internal/pure/encryption"
	"rke/internal/tools/retry"
	"rke/pki"
)

// TestRewriteReencrypts restarts a real API server at each stage, and reads what it stored from etcd.
func TestRewriteReencrypts(t *testing.T) {
	const key = "/registry/secrets/kube-system/a"
	s := newRestartable(t)
	first := must(encryption.Generate())
	keys := []any{map[string]any{"name": "b", "secret": "MDEyMzQ1Njc4OWFiY2RlZg=="}}
	second := must(encryption.FromCustom(map[string]any{"resources": []any{map[string]any{
		"resources": []any{"secrets"},
		"providers": []any{map[string]any{"aesgcm": map[string]any{"keys": keys}}},
	}}}))
	stored := func() []byte { return must(s.etcd.Get(t.Context(), key)).Kvs[0].Value }

	create(t, s.restart(t, first).api.CoreV1().Secrets("kube-system").Create, &corev1.Secret{
		ObjectMeta: named("a"), Immutable: new(true), StringData: map[string]string{"a": "the password"},
	})
	if value := stored(); bytes.Contains(value, []byte("the password")) ||
		encryption.CanRead(first, value, key) != nil || encryption.CanRead(second, value, key) == nil {
		t.Fatalf("stored as %.30q", value)
	}
	for _, stage := range must(encryption.Transition(first, second)) {
		c := s.restart(t, stage.Config)
		check(t, c.Rewrite(t.Context(), stage.Rewrite))
		secret := must(c.api.CoreV1().Secrets("kube-system").Get(t.Context(), "a", metav1.GetOptions{}))
		if string(secret.Data["a"]) != "the password" {
			t.Fatalf("read back %q", secret.Data)
		}
	}
	if value := stored(); encryption.CanRead(second, value, key) != nil ||
		encryption.CanRead(first, value, key) == nil {
		t.Errorf("stored as %.30q", value)
	}
}

// restartable is an API server that keeps its etcd.
// It serves the cross-signed chain of a CA rotation to a client of the old CA.
type restartable struct {
	dir, etcdURL string
	etcd         *clientv3.Client
	clientKeys   pki.Bundle
	stop         func()
}

func newRestartable(t *testing.T) *restartable {
	now := time.Now()
	s := &restartable{
		dir: t.TempDir(), etcdURL: "http://127.0.0.1:" + freePort(),
		clientKeys: must(pki.New(true, now)), stop: func() {},
	}
	peer := "http://127.0.0.1:" + freePort()
	s.run(t, "etcd/*/etcd", "--unsafe-no-fsync",
		"--listen-client-urls="+s.etcdURL, "--advertise-client-urls="+s.etcdURL, "--listen-peer-urls="+peer)
	s.etcd = must(clientv3.New(clientv3.Config{Endpoints: []string{s.etcdURL}}))
	t.Cleanup(func() { _ = s.etcd.Close() })
	keys := must(must(s.clientKeys.StartCARotation(true, now)).SignWithNext(now))
	serving := must(keys.Issue(pki.Leaf{CommonName: "kube-apiserver", SANs: []string{"127.0.0.1"}, Server: true}, now))
	for name, text := range map[string]string{
		"ca": keys.Kube.Trust(), "cert": serving.Cert, "key": serving.Key, "sa": keys.ServiceAccount.Key,
	} {
		check(t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
	}
	return s
}

func (s *restartable) restart(t *testing.T, config string) *Client {
	s.stop()
	check(t, os.WriteFile(filepath.Join(s.dir, "encryption"), []byte(config), 0o600))
	port := freePort()
	s.stop = s.run(t, "kubernetes/*/bin/kube-apiserver",
		"--etcd-servers="+s.etcdURL, "--encryption-provider-config=encryption",
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port,
		"--endpoint-reconciler-type=none",
		"--tls-cert-file=cert", "--tls-private-key-file=key", "--client-ca-file=ca", "--authorization-mode=RBAC",
		"--service-account-issuer=rke", "--service-account-key-file=sa", "--service-account-signing-key-file=sa")
	c := must(Open(new(net.Dialer).DialContext, "https://127.0.0.1:"+port, must(s.clientKeys.APIClient(time.Now()))))
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	check(t, retry.Until(ctx, 100*time.Millisecond, func() error {
		_, err := c.api.CoreV1().Namespaces().Get(ctx, "kube-system", metav1.GetOptions{})
		return errors.Join(err, c.api.CoreV1().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error())
	}))
	return c
}

func (s *restartable) run(t *testing.T, pattern string, args ...string) (stop func()) {
	if testing.Short() {
		t.Skip("skipped by -short: it runs a real program")
	}
	found := must(filepath.Glob(filepath.Join(cmp.Or(os.Getenv("LAB_CACHE"), "/var/cache/rke-lab"), pattern)))
	if len(found) == 0 {
		t.Skipf("skipped: the lab's cache has no %s; its `prepare` installs it", pattern)
	}
	command := exec.Command(found[len(found)-1], args...)
	command.Dir = s.dir
	check(t, command.Start())
	stop = sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	t.Cleanup(stop)
	return stop
}

func freePort() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
