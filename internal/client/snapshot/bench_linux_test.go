package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
)

// BenchmarkGiB shows that each stage streams: see peak-RSS-MiB. Run it with -benchtime=1x.
func BenchmarkGiB(b *testing.B) {
	dir, keys := b.TempDir(), newKeys(b)
	db, zipped := filepath.Join(dir, "db"), filepath.Join(dir, "snapshot.zip")
	size := appendWrites(b, db, []write{rootCA(b, runtime.ContentTypeProtobuf, keys.Kube.Trust())})
	random, noise := rand.NewChaCha8([32]byte{}), make([]byte, 300)
	for n := 0; size < 1<<30; {
		batch := make([]write, 5000)
		for i := range batch {
			_, _ = random.Read(noise)
			batch[i] = write{fmt.Sprint("/registry/pods/default/", n), strings.Repeat(hex.EncodeToString(noise), 3)}
			n++
		}
		size = appendWrites(b, db, batch)
	}

	measure(b, "Save", size, func(b *testing.B) {
		in, err := os.Open(db)
		must(b, err)
		out, err := os.Create(zipped)
		must(b, err)
		must(b, Save(b.Context(), func(w io.Writer) (int64, error) {
			hash := sha256.New()
			_, err := io.CopyN(io.MultiWriter(w, hash), in, size)
			must(b, err)
			_, err = w.Write(hash.Sum(nil))
			return size + sha256.Size, err
		}, "large", []byte("{}"), out))
		must(b, in.Close())
		must(b, out.Close())
	})
	measure(b, "UnpackAndCheckKeys", size, func(b *testing.B) {
		s := unpacked(b, zipped)
		must(b, s.CheckKeys(keys, "", ""))
		must(b, s.Close())
	})
	key, encrypted := ageKey(b), filepath.Join(dir, "encrypted.zip")
	measure(b, "EncryptAndUnpack", size, func(b *testing.B) {
		must(b, Encrypt(b.Context(), zipped, encrypted, "large", []string{key.Recipient().String()}))
		s, err := Unpack(b.Context(), encrypted, dir, key)
		must(b, err)
		must(b, s.Close())
		must(b, os.Remove(encrypted))
	})
	b.Run("S3", func(b *testing.B) {
		bucket := openBucket(b, startS3(b), BucketOptions{})
		measure(b, "PutAndGet", size, func(b *testing.B) {
			in, err := os.Open(db) // as large as a zip that did not compress at all
			must(b, err)
			must(b, bucket.Put(b.Context(), "large", in, size))
			must(b, bucket.Get(b.Context(), "large", io.Discard))
			must(b, bucket.Delete(b.Context(), "large"))
			must(b, in.Close())
		})
	})
}

func measure(b *testing.B, name string, size int64, stage func(*testing.B)) {
	b.Run(name, func(b *testing.B) {
		debug.FreeOSMemory()
		const resetPeak = "5"
		must(b, os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0))
		b.SetBytes(size)
		for b.Loop() {
			stage(b)
		}
		_, peak, _ := strings.Cut(string(readFile(b, "/proc/self/status")), "VmHWM:")
		var kibibytes float64
		_, err := fmt.Sscan(peak, &kibibytes)
		must(b, err)
		b.ReportMetric(kibibytes/1024, "peak-RSS-MiB")
	})
}
