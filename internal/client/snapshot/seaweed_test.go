package snapshot

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"rke/internal/client/etcd/etcdtest"
	"rke/internal/pure/machine"
)

// startS3 runs SeaweedFS on loopback with HTTPS and one bucket, or skips the test.
// A new server holds writes back for its first 15 seconds.
func startS3(t testing.TB) machine.S3 {
	t.Helper()
	program, keys, dir := etcdtest.Program(t, "bin/weed"), etcdtest.NewKeys(t), t.TempDir()
	place := machine.S3{
		Endpoint: etcdtest.FreeAddress(t), Bucket: "backups", Region: "eu-west-1",
		AccessKey: "the-access-key", SecretKey: "the-secret-key", CustomCA: string(readFile(t, keys.CertFile)),
	}
	identities := fmt.Sprintf(`{"identities":[{"name":"rke",`+
		`"credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin"]}]}`,
		place.AccessKey, place.SecretKey)
	port := func(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=512", "-volume.max=30",
		"-s3", "-s3.port=" + port(place.Endpoint), "-s3.port.iceberg=0",
		"-s3.cert.file=" + keys.CertFile, "-s3.key.file=" + keys.KeyFile,
		"-s3.config=" + writeFile(t, []byte(identities)),
		"-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	for _, flag := range []string{
		"master.port", "master.port.grpc", "volume.port", "volume.port.grpc",
		"filer.port", "filer.port.grpc", "s3.port.grpc",
	} {
		number := port(etcdtest.FreeAddress(t))
		args = append(args, "-"+flag+"="+number)
		t.Cleanup(func() { // it also makes a socket for some ports, and cannot be told where
			sockets, _ := filepath.Glob("/tmp/seaweedfs-*-" + number + ".sock")
			for _, socket := range sockets {
				_ = os.Remove(socket)
			}
		})
	}
	server := exec.Command(program, args...)
	server.Dir = dir
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})

	bucket := openBucket(t, place, BucketOptions{})
	etcdtest.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if exists, _ := bucket.client.BucketExists(ctx, place.Bucket); !exists {
			if err := bucket.client.MakeBucket(ctx, place.Bucket, minio.MakeBucketOptions{}); err != nil {
				return err
			}
		}
		return bucket.TestWrite(ctx)
	})
	return place
}

func openBucket(t testing.TB, place machine.S3, options BucketOptions) *Bucket {
	t.Helper()
	bucket, err := OpenBucket(place, options)
	must(t, err)
	t.Cleanup(func() { _ = bucket.Close() })
	return bucket
}

// relay forwards a listener's connections. Until it is called they hang, as with a stuck server.
func relay(listener net.Listener, target string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", target)
		if err != nil {
			_ = client.Close()
			continue
		}
		go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
		go func() { _, _ = io.Copy(client, server); _ = client.Close() }()
	}
}
