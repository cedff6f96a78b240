package addons

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rke/internal/pure/config"
	"rke/templates"
)

func configMap(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}"
}

func serve(t *testing.T) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/served.yaml" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, configMap("served"))
	}))
	t.Cleanup(server.Close)
	return server
}

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "manifest.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestUserObjectsKeepTheirOrder(t *testing.T) {
	list := write(t, "# a comment\n---\n{apiVersion: v1, kind: List, items: ["+configMap("a")+", "+configMap("b")+"]}")
	var names []string
	file := &config.Cluster{Addons: configMap("inline"), AddonsInclude: []string{serve(t).URL + "/served.yaml", list}}
	for _, o := range must(userObjects(t.Context(), file, nil)) {
		names = append(names, o.GetName())
	}
	if got := strings.Join(names, " "); got != "inline served a b" {
		t.Errorf("got %s", got)
	}
}

func TestBadIncludesAreNamedAndNotQuoted(t *testing.T) {
	for source, want := range map[string]string{
		serve(t).URL + "/gone.yaml?token=swordfish":     "/gone.yaml: the server answered 404",
		filepath.Join(t.TempDir(), "absent.yaml"):       "absent.yaml: no such file",
		write(t, strings.Repeat("#", maxManifest+1)):    "larger than 32 MiB",
		write(t, configMap("a")+"\n---\na: *swordfish"): "document 2 is not valid YAML",
		write(t, "a: b\nc: swordfish: d"):               "document 1 is not valid YAML: line 2",
		write(t, "swordfish"):                           "needs apiVersion, kind and metadata.name",
	} {
		_, err := userObjects(t.Context(), &config.Cluster{AddonsInclude: []string{source}}, nil)
		if wantError(t, err, want); strings.Contains(err.Error(), "swordfish") {
			t.Errorf("the error holds a secret: %v", err)
		}
	}
}

func TestADownloadEndsWithItsContext(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		interrupt()
		<-r.Context().Done()
	}))
	defer server.Close()
	_, err := userObjects(ctx, &config.Cluster{AddonsInclude: []string{server.URL}}, nil)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestPinnedManifestsAreCheckedAndCached(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	server := serve(t)
	pin := templates.Pin{Addon: "network", URL: server.URL + "/served.yaml", SHA256: "0000"}
	_, err := readPinned(t.Context(), pin, nil)
	wantError(t, err, "SHA-256", "network.manifest")

	pin.SHA256 = fmt.Sprintf("%x", sha256.Sum256([]byte(configMap("served"))))
	must(readPinned(t.Context(), pin, nil))
	server.Close()
	if cached := must(readPinned(t.Context(), pin, nil)); string(cached) != configMap("served") {
		t.Errorf("cached: %s", cached)
	}
	pin.File = write(t, configMap("altered"))
	_, err = readPinned(t.Context(), pin, nil)
	wantError(t, err, "SHA-256", "unchanged copy")
}
