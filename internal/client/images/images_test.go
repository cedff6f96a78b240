package images

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startRegistry(t testing.TB) Registries {
	t.Setenv("HOME", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return Registries{Default: server.Listener.Addr().String(), Login: func(string) (_, _ string) { return }}
}

func publish(t testing.TB, image string, architectures ...string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, arch := range architectures {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: must(random.Image(1024, 2)), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux",
				Architecture: arch}},
		})
	}
	check(t, remote.WriteIndex(must(name.ParseReference(image)), index))
	return index
}

func order(architectures string, names ...string) Order {
	o := Order{Architectures: strings.Fields(architectures), Saving: func(string) {}}
	for _, name := range names {
		o.Images = append(o.Images, Wanted{Name: name})
	}
	return o
}

func saved(t testing.TB, from Registries, o Order, mirror string) *Archive {
	file := filepath.Join(t.TempDir(), "all.tar")
	check(t, from.Save(t.Context(), file, o))
	archive := must(Open(file, mirror))
	t.Cleanup(func() { _ = archive.Close() })
	return archive
}

func TestAnArchiveReachesDockerAndARegistryWhole(t *testing.T) {
	origin, mirror := startRegistry(t), startRegistry(t)
	tagged := origin.Default + "/shop/web:1"
	publish(t, tagged, "amd64", "arm64", "s390x")
	digest := must(publish(t, origin.Default+"/cni:1", "amd64", "arm64", "s390x").Digest()).String()
	o := order("amd64 arm64", tagged, origin.Default+"/cni@"+digest)
	o.Downloads = map[string][]byte{"https://charts.test/a:1.0.0": []byte("a chart")}
	archive := saved(t, origin, o, mirror.Default)

	if _, found := archive.Build(tagged, "s390x"); found {
		t.Error("an architecture was saved that nobody asked for")
	}
	mirrored := mirror.Default + "/shop/web:1"
	loadable, found := archive.ForDocker(mirrored, "arm64")
	if !found {
		t.Fatalf("%s is not in %v", mirrored, archive.Contents())
	}
	var stream bytes.Buffer
	check(t, loadable.Write(&stream))
	loaded := must(tarball.Image(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(stream.Bytes())),
			nil
	},
		new(must(name.NewTag(mirrored)))))
	arm := remote.WithPlatform(v1.Platform{OS: "linux", Architecture: "arm64"})
	if want := must(remote.Image(must(name.ParseReference(tagged)),
		arm)); must(loaded.ConfigName()) != must(want.ConfigName()) {
		t.Error("Docker would get another image")
	}

	check(t, mirror.Push(t.Context(), archive, func(string, bool) {}))
	for _, image := range []string{mirrored, mirror.Default + "/cni@" + digest} {
		check(t, validate.Image(must(remote.Image(must(name.ParseReference(image)), arm))))
	}
	for _, source := range []interface {
		Download(context.Context, string) ([]byte, error)
	}{archive, mirror} {
		if got := must(source.Download(t.Context(), "https://charts.test/a:1.0.0")); string(got) != "a chart" {
			t.Errorf("%T gives %q", source, got)
		}
		if _, err := source.Download(t.Context(), "https://charts.test/a:2.0.0"); err == nil {
			t.Errorf("%T has what was never saved", source)
		}
	}
}

func TestAPushTakesNoArchitectureFromARegistry(t *testing.T) {
	origin, mirror := startRegistry(t), startRegistry(t)
	publish(t, origin.Default+"/web:1", "amd64")
	before := must(publish(t, mirror.Default+"/web:1", "amd64", "arm64").Digest())
	err := mirror.Push(t.Context(), saved(t, origin, order("amd64", origin.Default+"/web:1"), ""),
		func(string, bool) {})
	after := must(remote.Head(must(name.ParseReference(mirror.Default + "/web:1")))).Digest
	if err == nil || !strings.Contains(err.Error(), "has it for arm64") || after != before {
		t.Errorf("the push ends with %v, and the tag went from %s to %s", err, before, after)
	}
}

func TestASaveThatFailsNamesEveryImageAndKeepsTheOldFile(t *testing.T) {
	origin := startRegistry(t)
	publish(t, origin.Default+"/web:1", "amd64")
	file := filepath.Join(t.TempDir(), "all.tar")
	check(t, os.WriteFile(file, []byte("earlier"), 0o600))
	err := origin.Save(t.Context(), file, order("arm64", origin.Default+"/web:1", origin.Default+"/absent:1"))
	if text := fmt.Sprint(err); !strings.Contains(text, "web:1: it is not built for arm64") ||
		!strings.Contains(text, "absent:1") || string(must(os.ReadFile(file))) != "earlier" {
		t.Errorf("the save ends with %v", err)
	}
}

func TestAnArchiveThatWasCutShortIsRefused(t *testing.T) {
	origin := startRegistry(t)
	publish(t, origin.Default+"/web:1", "amd64")
	file := saved(t, origin, order("amd64", origin.Default+"/web:1"), "").Path()
	// Its last 1.5 KiB are padding and the end of the index.
	for size := must(os.Stat(file)).Size() - 1600; size > 0; size -= 700 {
		check(t, os.Truncate(file, size))
		if _, err := Open(file, ""); err == nil || !strings.Contains(err.Error(), "is not a whole") {
			t.Fatalf("at %d bytes: %v", size, err)
		}
	}
}

// BenchmarkForDocker shows that what is allocated does not grow with the image.
func BenchmarkForDocker(b *testing.B) {
	for _, size := range []int64{1 << 20, 128 << 20} {
		origin := startRegistry(b)
		image := origin.Default + "/web:1"
		built := must(random.Image(size, 1))
		settings := must(built.ConfigFile())
		settings.OS, settings.Architecture = "linux", "amd64"
		check(b, remote.Write(must(name.ParseReference(image)), must(mutate.ConfigFile(built, settings))))
		loadable, _ := saved(b, origin, order("amd64", image), "").ForDocker(image, "amd64")
		b.Run(fmt.Sprint(size>>20, "MiB"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				check(b, loadable.Write(io.Discard))
			}
		})
	}
}
