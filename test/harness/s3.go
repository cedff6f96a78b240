//go:build linux

package harness

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// S3 is SeaweedFS on the workstation, over HTTPS with a CA of its own. A lab has room for one.
type S3 struct {
	Endpoint, Bucket     string
	AccessKey, SecretKey string
	Certificate
	Client *minio.Client

	lab     *Lab
	dir     string
	process *Process
}

// StartS3 starts the server with an empty bucket. It runs until this test ends.
func (l *Lab) StartS3(t testing.TB) *S3 {
	t.Helper()
	s := &S3{
		Endpoint: Workstation + ":8333", Bucket: "snapshots", AccessKey: rand.Text(), SecretKey: rand.Text(),
		Certificate: l.NewCertificate(t, "IP:"+Workstation), lab: l, dir: filepath.Join(l.Dir, "s3"),
	}
	NoError(t, os.RemoveAll(s.dir))
	writeFile(t, filepath.Join(s.dir, "identities.json"), fmt.Sprintf(`{"identities": [{"name": "test",
		"credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`,
		s.AccessKey, s.SecretKey))

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.CA))
	var err error
	s.Client, err = minio.New(s.Endpoint, &minio.Options{
		Creds: credentials.NewStaticV4(s.AccessKey, s.SecretKey, ""), Secure: true, Region: "us-east-1", MaxRetries: 1,
		Transport: &http.Transport{DialContext: l.Dial, TLSClientConfig: &tls.Config{RootCAs: roots}},
	})
	NoError(t, err)
	t.Cleanup(s.Stop)
	s.Start(t)
	return s
}

// Start starts the server again after Stop, with the objects that it had.
func (s *S3) Start(t testing.TB) {
	t.Helper()
	cmd := s.lab.Command(Tool("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0",
		"-s3", "-s3.ip.bind="+Workstation, "-s3.port=8333", "-s3.config=identities.json",
		"-s3.cert.file="+s.CertFile, "-s3.key.file="+s.KeyFile)
	cmd.Dir = s.dir
	var err error
	s.process, err = launch(cmd)
	NoError(t, err)
	Eventually(t, "the S3 server", func() error {
		select {
		case <-s.process.Done():
			t.Fatalf("the S3 server ended:\n%s", s.process.Output())
		default:
		}
		return s.storesObjects(t.Context())
	})
}

// storesObjects writes a real object, since the server answers before its volumes are ready.
func (s *S3) storesObjects(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	exists, err := s.Client.BucketExists(ctx, s.Bucket)
	if err == nil && !exists {
		err = s.Client.MakeBucket(ctx, s.Bucket, minio.MakeBucketOptions{})
	}
	if err != nil {
		return err
	}
	if _, err := s.Client.FPutObject(ctx, s.Bucket, "ready", s.CAFile, minio.PutObjectOptions{}); err != nil {
		return err
	}
	return s.Client.RemoveObject(ctx, s.Bucket, "ready", minio.RemoveObjectOptions{})
}

// Stop kills the server.
func (s *S3) Stop() {
	if s.process != nil {
		s.process.Kill()
	}
}

// YAML is the value of s3backupconfig, on one line.
func (s *S3) YAML(folder string) string {
	return fmt.Sprintf("{endpoint: %q, bucket_name: %q, folder: %q, access_key: %q, secret_key: %q, custom_ca: %q}",
		s.Endpoint, s.Bucket, folder, s.AccessKey, s.SecretKey, s.CA)
}

// Flags name the bucket on the command line of `rke etcd`.
func (s *S3) Flags() []string {
	return []string{
		"--s3", "--s3-endpoint", s.Endpoint, "--bucket-name", s.Bucket,
		"--access-key", s.AccessKey, "--secret-key", s.SecretKey, "--s3-endpoint-ca", s.CAFile,
	}
}

// Objects lists the keys in the bucket, in order.
func (s *S3) Objects(t testing.TB) []string {
	t.Helper()
	var keys []string
	for object := range s.Client.ListObjects(t.Context(), s.Bucket, minio.ListObjectsOptions{Recursive: true}) {
		NoError(t, object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}
