package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("want an error with %q, got: %v", text, err)
	}
}

func writeFile(t testing.TB, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

// write is a put, or a deletion if it has no value.
type write struct{ key, value string }

// rootCA is the write by which a cluster publishes its CA, in one of the API server's storage formats.
func rootCA(t testing.TB, mediaType, trustPEM string) write {
	t.Helper()
	format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	encoder := scheme.Codecs.EncoderForVersion(format.Serializer, corev1.SchemeGroupVersion)
	stored, err := runtime.Encode(encoder, &corev1.ConfigMap{Data: map[string]string{"ca.crt": trustPEM}})
	must(t, err)
	return write{"/registry/configmaps/kube-system/kube-root-ca.crt", string(stored)}
}

// appendWrites files writes in a database as etcd does. The first ever gets revision 2.
func appendWrites(t testing.TB, path string, writes []write) (size int64) {
	t.Helper()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true})
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucketIfNotExists([]byte("meta"))
		must(t, err)
		keys, err := tx.CreateBucketIfNotExists([]byte("key"))
		must(t, err)
		keys.FillPercent = 0.9
		for _, w := range writes {
			n, err := keys.NextSequence()
			must(t, err)
			revision := append(binary.BigEndian.AppendUint64(nil, n+1), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
			if w.value == "" {
				revision = append(revision, 't')
			}
			stored := &mvccpb.KeyValue{Key: []byte(w.key), Value: []byte(w.value), ModRevision: int64(n + 1)}
			value, err := proto.Marshal(stored)
			must(t, err)
			must(t, keys.Put(revision, value))
		}
		return nil
	}))
	must(t, db.View(func(tx *bbolt.Tx) error { size = tx.Size(); return nil }))
	must(t, db.Close())
	return size
}

func database(t testing.TB, writes ...write) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db")
	size := appendWrites(t, path, writes)
	return readFile(t, path)[:size]
}

func withChecksum(db []byte) []byte {
	sum := sha256.Sum256(db)
	return append(bytes.Clone(db), sum[:]...)
}

func streamOf(content []byte) func(io.Writer) (int64, error) {
	return bytes.NewReader(content).WriteTo
}

func packed(t testing.TB, db, state []byte) []byte {
	t.Helper()
	var zipped bytes.Buffer
	must(t, Pack(&zipped, "name", bytes.NewReader(db), state))
	return zipped.Bytes()
}

func unpacked(t testing.TB, path string) *Snapshot {
	t.Helper()
	s, err := Unpack(t.Context(), path, t.TempDir())
	must(t, err)
	return s
}
