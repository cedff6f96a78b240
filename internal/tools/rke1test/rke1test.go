// Package rke1test gives tests what RKE1 leaves behind, and the files that its users write.
//
// Each function that takes a test runs it twice: as "own" on this package's data, and as "real" on the data in
// ../shared, which skips where that is absent. The package imports nothing of rke's, so that a mistake of rke's
// cannot shape the data that it is tested on.
package rke1test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"embed"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rke/internal/tools/shareddir"
)

//go:embed testdata
var testdata embed.FS

// Cluster is what RKE1 left of a Kubernetes 1.31.4 cluster with flannel, CoreDNS and secrets encryption.
// Its hosts node1 to node3 have every role.
type Cluster struct {
	Real bool // the real RKE1 made it
	dir  string
}

// Own writes this package's cluster to a directory of the test's.
func Own(t *testing.T) Cluster { return Cluster{dir: writeDir(t, ownCluster())} }

// Clusters runs test on each cluster.
func Clusters(t *testing.T, test func(*testing.T, Cluster)) {
	t.Run("own", func(t *testing.T) { test(t, Own(t)) })
	t.Run("real", func(t *testing.T) { test(t, Cluster{Real: true, dir: shareddir.Path(t, "rke1-fixture")}) })
}

// ConfigPath names cluster.yml. The state file lies beside it.
func (c Cluster) ConfigPath() string { return filepath.Join(c.dir, "cluster.yml") }

// StatePath names the state file.
func (c Cluster) StatePath() string { return filepath.Join(c.dir, "cluster.rkestate") }

// GrownStatePath names the state file as it was after a worker had been added.
func (c Cluster) GrownStatePath() string {
	return filepath.Join(c.dir, "with-worker", "cluster.rkestate")
}

// SnapshotPath names a zip as `rke etcd snapshot-save` writes it.
func (c Cluster) SnapshotPath() string { return filepath.Join(c.dir, "fixture.zip") }

// EtcdPair is the name under which the state holds the certificate and key of node1's etcd.
func (c Cluster) EtcdPair() string {
	if c.Real {
		return host{address: "10.77.0.11"}.etcdPair()
	}
	return hosts()[0].etcdPair()
}

// Container is a part of what `docker inspect` prints.
type Container struct {
	Name   string // begins with a slash
	Config struct {
		Image                string
		Entrypoint, Cmd, Env []string
	}
	HostConfig struct{ Binds []string }
}

// Containers lists a host's containers, RKE1's own and the pods'.
func (c Cluster) Containers(node string) (containers []Container) {
	check(json.Unmarshal(must(os.ReadFile(filepath.Join(c.dir, node, "containers.json"))), &containers))
	return containers
}

// Files gives the files in a host's /etc/kubernetes, by their paths from there.
func (c Cluster) Files(node string) map[string][]byte {
	packed := must(os.ReadFile(filepath.Join(c.dir, node, "etc-kubernetes.tar.gz")))
	archive, files := tar.NewReader(must(gzip.NewReader(bytes.NewReader(packed)))), map[string][]byte{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		if must(header, err).Typeflag == tar.TypeReg {
			_, name, _ := strings.Cut(header.Name, "etc/kubernetes/")
			files[name] = must(io.ReadAll(archive))
		}
	}
}

// Addons gives the manifests that RKE1 applied to the cluster of Own, by the name of the ConfigMap in which it
// keeps each. The real cluster's are in its snapshot.
func Addons() map[string]string {
	return map[string]string{
		"rke-coredns-addon":  string(read("addons/coredns.yaml")),
		"rke-network-plugin": string(read("addons/flannel.yaml")),
	}
}

// Calico gives a small manifest for the plugin "calico" or "canal", with the parts of Calico's that rke edits.
func Calico(plugin string) []byte {
	return append(read("calico/common.yaml"), read("calico/"+plugin+".yaml")...)
}

func read(name string) []byte { return must(testdata.ReadFile("testdata/" + name)) }

func writeDir(t *testing.T, files map[string][]byte) string {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		check(os.MkdirAll(filepath.Dir(path), 0o700))
		check(os.WriteFile(path, content, 0o600))
	}
	return dir
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
