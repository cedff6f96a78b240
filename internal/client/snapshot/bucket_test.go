package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rke/internal/pure/machine"
)

func TestRealS3(t *testing.T) {
	t.Parallel()
	place := startS3(t)
	t.Run("transfers", func(t *testing.T) { testTransfers(t, place) })
	t.Run("refusals", func(t *testing.T) { testRefusals(t, place) })
	t.Run("agent", func(t *testing.T) { testAgentThroughAnOutage(t, place) })
}

func put(t testing.TB, bucket *Bucket, name string, content []byte) error {
	return bucket.Put(t.Context(), name, bytes.NewReader(content), int64(len(content)))
}

func namesIn(t *testing.T, bucket *Bucket) []string {
	t.Helper()
	objects, err := bucket.List(t.Context())
	must(t, err)
	var names []string
	for _, object := range objects {
		names = append(names, object.Name)
	}
	return names
}

func testTransfers(t *testing.T, place machine.S3) {
	ctx, large := t.Context(), make([]byte, partSize+1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	var dials atomic.Int32
	place.Folder, place.Region = "/team/prod/", ""
	bucket := openBucket(t, place, BucketOptions{Dial: func(
		ctx context.Context, network, address string,
	) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
	must(t, bucket.TestWrite(ctx))
	for name, content := range map[string][]byte{"2027-01-02T03:04:05+01:00 é&?": []byte("small"), "large": large} {
		must(t, put(t, bucket, name, content))
		if err := put(t, bucket, name, []byte("other")); !errors.Is(err, fs.ErrExist) {
			t.Errorf("a second put: %v", err)
		}
		for _, asked := range []string{name, name + Extension} {
			var got bytes.Buffer
			must(t, bucket.Get(ctx, asked, &got))
			if !bytes.Equal(got.Bytes(), content) {
				t.Errorf("%s came back changed", asked)
			}
		}
	}
	must(t, bucket.Delete(ctx, "large"))
	must(t, bucket.Delete(ctx, "large"))
	if err := bucket.Get(ctx, "large", io.Discard); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a deleted object: %v", err)
	}
	if got := fmt.Sprint(namesIn(t, bucket)); got != "[2027-01-02T03:04:05+01:00 é&?]" || dials.Load() == 0 {
		t.Errorf("listed %s after %d dials", got, dials.Load())
	}
	place.Folder = "team"
	if got := namesIn(t, openBucket(t, place, BucketOptions{})); got != nil {
		t.Errorf("the parent folder lists %v", got)
	}
}

func testRefusals(t *testing.T, good machine.S3) {
	for want, spoil := range map[string]func(*machine.S3){
		"signature":         func(p *machine.S3) { p.SecretKey = "wrong" },
		"unknown authority": func(p *machine.S3) { p.CustomCA = "" },
		"bucket":            func(p *machine.S3) { p.Bucket = "absent" },
	} {
		place := good
		spoil(&place)
		err := openBucket(t, place, BucketOptions{}).Get(t.Context(), "name", io.Discard)
		wantError(t, err, want)
		if errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%v passes for a missing snapshot", err)
		}
	}
}

func TestOpenBucketRefuses(t *testing.T) {
	for want, place := range map[string]machine.S3{
		"host:port":     {Bucket: "backups", Endpoint: "https://user:hunter2@127.0.0.1"},
		"must be host":  {Bucket: "backups", Endpoint: "127.0.0.1/backups"},
		"no PEM":        {Bucket: "backups", Endpoint: "127.0.0.1", CustomCA: "ca.pem"},
		"both":          {Bucket: "backups", Endpoint: "127.0.0.1", SecretKey: "hunter2"},
		`S3 bucket "/"`: {Bucket: "/", Endpoint: "127.0.0.1"},
	} {
		_, err := OpenBucket(place, BucketOptions{})
		if wantError(t, err, want); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("a secret in: %v", err)
		}
	}
}

func mockS3(t *testing.T, handler http.HandlerFunc) machine.S3 {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return machine.S3{
		Endpoint: server.URL, Bucket: "backups", Region: "us-east-1", AccessKey: "AKIAEXAMPLE", SecretKey: "hunter2",
	}
}

func TestServerAnswers(t *testing.T) {
	answering := func(code func(*http.Request) int) *Bucket {
		return openBucket(t, mockS3(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if r.Method == http.MethodHead {
				w.WriteHeader(http.StatusNotFound)
			} else if status := code(r); status != http.StatusOK {
				w.WriteHeader(status)
				_, _ = io.WriteString(w,
					"<Error><Code>No</Code><Message>not with AKIAEXAMPLE and hunter2</Message></Error>")
			}
		}), BucketOptions{})
	}
	ifConditional := func(status int) *Bucket {
		return answering(func(r *http.Request) int {
			if r.Header.Get("If-None-Match") == "*" {
				return status
			}
			return http.StatusOK
		})
	}
	if err := put(t, ifConditional(http.StatusPreconditionFailed), "name", []byte("x")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("losing a race: %v", err)
	}
	must(t, put(t, ifConditional(http.StatusNotImplemented), "name", []byte("x")))
	wantError(t, put(t, ifConditional(http.StatusForbidden), "name", []byte("x")),
		"403: not with [hidden] and [hidden]")
	writeOnly := answering(func(r *http.Request) int {
		if r.Method == http.MethodDelete {
			return http.StatusForbidden
		}
		return http.StatusOK
	})
	if err := writeOnly.TestWrite(t.Context()); !errors.Is(err, ErrCannotDelete) {
		t.Errorf("a write-only bucket: %v", err)
	}
}

func TestInstanceRole(t *testing.T) {
	var attached atomic.Bool
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPut:
			_, _ = io.WriteString(w, "session")
		case !attached.Load():
			http.NotFound(w, r)
		case strings.HasSuffix(r.URL.Path, "/etcd-role"):
			_, _ = fmt.Fprintf(w,
				`{"Code":"Success","AccessKeyId":"ROLEKEY","SecretAccessKey":"s","Token":"role-token","Expiration":%q}`,
				time.Now().Add(time.Hour).Format(time.RFC3339))
		default:
			_, _ = io.WriteString(w, "etcd-role")
		}
	}))
	defer metadata.Close()
	place := mockS3(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "ROLEKEY/") ||
			r.Header.Get("X-Amz-Security-Token") != "role-token" {
			w.WriteHeader(http.StatusForbidden)
		} else if r.Method == http.MethodDelete {
			w.WriteHeader(http.StatusNoContent)
		}
	})
	place.AccessKey, place.SecretKey = "", ""

	var askedFromHost atomic.Bool
	fromHost := BucketOptions{RoleEndpoint: metadata.URL, Dial: func(
		_ context.Context, network, address string,
	) (net.Conn, error) {
		askedFromHost.CompareAndSwap(false, address == metadata.Listener.Addr().String())
		return net.Dial(network, address)
	}}
	wantError(t, openBucket(t, place, fromHost).TestWrite(t.Context()), "instance role gave none")
	attached.Store(true)
	must(t, openBucket(t, place, fromHost).TestWrite(t.Context()))
	if !askedFromHost.Swap(false) {
		t.Error("the role was not asked for through Dial")
	}
	fromHost.RoleTransport = metadata.Client().Transport
	must(t, openBucket(t, place, fromHost).TestWrite(t.Context()))
	if askedFromHost.Load() {
		t.Error("RoleTransport was not used")
	}
}
