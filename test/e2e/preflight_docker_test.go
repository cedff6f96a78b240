//go:build e2e && linux

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"testing"

	"rke/test/harness"
)

// disguiseDocker puts a socket in front of the host's Docker that passes everything on, but gives
// another containerd version and other facts in /info. It returns the node's key for that socket.
// The lab has one Docker, and the machine's clock and memory.
func disguiseDocker(t *testing.T, lab *harness.Lab, host int, containerd string, info map[string]any) string {
	t.Helper()
	shared := lab.Host(host).Path("disk/var-lib") // the host's /var/lib
	harness.Start(t, lab.Host(host).Command("socat",
		"UNIX-LISTEN:/var/lib/real.sock,fork,backlog=128", "UNIX-CONNECT:/run/docker.sock"))
	harness.Eventually(t, "the way to Docker", func() error {
		_, err := os.Stat(filepath.Join(shared, "real.sock"))
		return err
	})

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "docker"})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(shared, "real.sock"))
	}}
	changes := map[string]map[string]any{
		"info":    info,
		"version": {"Components": []map[string]string{{"Name": "containerd", "Version": containerd}}},
	}
	proxy.ModifyResponse = func(r *http.Response) error {
		return overlayJSON(r, changes[path.Base(r.Request.URL.Path)])
	}

	listener, err := net.Listen("unix", filepath.Join(shared, "other.sock"))
	if err == nil {
		err = os.Chmod(listener.Addr().String(), 0o666)
	}
	harness.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = http.Serve(listener, proxy) }()
	return "docker_socket: /var/lib/other.sock"
}

func overlayJSON(r *http.Response, fields map[string]any) error {
	if fields == nil {
		return nil
	}
	var answer map[string]any
	err := json.NewDecoder(r.Body).Decode(&answer)
	_ = r.Body.Close()
	if err != nil {
		return err
	}
	maps.Copy(answer, fields)
	body, err := json.Marshal(answer)
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	r.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return err
}
