// Package apitest starts a real etcd and kube-apiserver on loopback for a test.
// No controller, scheduler or kubelet runs.
package apitest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"

	"rke/internal/tools/retry"
)

// Start returns an administrator's view of a new, empty API server, whose Service range is 10.43.0.0/16.
// It skips the test where the lab's programs are absent. RKE_TEST_KUBERNETES picks a version other than the newest.
func Start(t testing.TB) *rest.Config {
	t.Helper()
	version := "*"
	if chosen := os.Getenv("RKE_TEST_KUBERNETES"); chosen != "" {
		version = chosen
	}
	apiServer := find(t, "kubernetes/"+version+"/bin/kube-apiserver")
	etcd := find(t, "etcd/*/etcd", "rootfs/usr/bin/etcd")
	dir, ports, token := t.TempDir(), freePorts(t, 3), rand.Text()
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(
		os.WriteFile(filepath.Join(dir, "sa.key"), key, 0o600),
		os.WriteFile(filepath.Join(dir, "tokens"), []byte(token+",admin,admin,system:masters\n"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	client, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	run(t, dir, etcd, "--data-dir=etcd", "--unsafe-no-fsync",
		"--listen-client-urls="+client, "--advertise-client-urls="+client,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	run(t, dir, apiServer, "--etcd-servers="+client, "--cert-dir=.",
		"--bind-address=127.0.0.1", "--secure-port="+ports[2],
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.43.0.0/16",
		"--token-auth-file=tokens", "--authorization-mode=Node,RBAC", "--allow-privileged",
		"--service-account-issuer=rke",
		"--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key",
		"--disable-admission-plugins=ServiceAccount")

	config := &rest.Config{Host: "https://127.0.0.1:" + ports[2], BearerToken: token, QPS: -1}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	if err := retry.Until(ctx, 100*time.Millisecond, func() error { return ready(ctx, config, dir) }); err != nil {
		log, _ := os.ReadFile(filepath.Join(dir, "kube-apiserver.log"))
		t.Fatalf("the API server did not start: %v\n%s", err, log[max(0, len(log)-4000):])
	}
	return config
}

// ready also gives config the certificate that the server made for itself.
func ready(ctx context.Context, config *rest.Config, dir string) (err error) {
	if config.CAData, err = os.ReadFile(filepath.Join(dir, "apiserver.crt")); err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	for _, path := range []string{"/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"} {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, config.Host+path, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		_ = response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", path, response.Status)
		}
	}
	return nil
}

func find(t testing.TB, patterns ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped by -short: it runs a real server")
	}
	cache := os.Getenv("LAB_CACHE")
	if cache == "" {
		cache = "/var/cache/rke-lab"
	}
	for _, pattern := range patterns {
		if found, _ := filepath.Glob(filepath.Join(cache, pattern)); len(found) > 0 {
			return found[len(found)-1]
		}
	}
	t.Skipf("skipped: %s is absent; the lab's `prepare` installs it", filepath.Join(cache, patterns[0]))
	return ""
}

func freePorts(t testing.TB, count int) []string {
	var ports []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = listener.Close() }()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func run(t testing.TB, dir, program string, args ...string) {
	log, err := os.Create(filepath.Join(dir, filepath.Base(program)+".log"))
	if err != nil {
		t.Fatal(err)
	}
	command := exec.Command(program, args...)
	command.Dir, command.Stdout, command.Stderr = dir, log, log
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		_ = log.Close()
	})
}
