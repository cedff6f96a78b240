package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"rke/internal/pure/machine"
)

const (
	partSize      = 16 << 20 // one part is in memory at a time
	writeTestFile = ".rke-write-test"
)

// ErrCannotDelete means that snapshots can be put in a bucket but never pruned.
var ErrCannotDelete = errors.New("the bucket takes writes but refuses deletes, so old snapshots will stay")

// Bucket is a folder of snapshots in S3. Its methods take a snapshot's name, without Extension.
type Bucket struct {
	client    *minio.Client
	transport *http.Transport
	place     machine.S3
	prefix    string
}

// Object is a snapshot in a bucket.
type Object struct {
	Name    string
	Size    int64
	ModTime time.Time
}

// OpenBucket checks the settings and contacts nothing. It uses HTTPS unless the endpoint says http://.
func OpenBucket(place machine.S3, options BucketOptions) (*Bucket, error) {
	if err := s3utils.CheckValidBucketName(place.Bucket); err != nil {
		return nil, fmt.Errorf("S3 bucket %q: %w", place.Bucket, err)
	}
	b := &Bucket{place: place, transport: newTransport(options)}
	if folder := strings.Trim(place.Folder, "/"); folder != "" {
		b.prefix = folder + "/"
	}
	var err error
	if b.client, err = newS3Client(place, options, b.transport); err != nil {
		return nil, err
	}
	return b, nil
}

// Close drops idle connections.
func (b *Bucket) Close() error {
	b.transport.CloseIdleConnections()
	return nil
}

// String is the folder's s3:// URL.
func (b *Bucket) String() string { return "s3://" + b.place.Bucket + "/" + b.prefix }

// Put uploads a zip. It fails with fs.ErrExist rather than replace one.
func (b *Bucket) Put(ctx context.Context, name string, zip io.ReaderAt, size int64) error {
	// Not every server honours the condition on the upload, so ask first too.
	exists, err := b.Exists(ctx, name)
	if err != nil {
		return err
	}
	if exists {
		return b.wrapError("uploading "+name+" to", fs.ErrExist)
	}
	ifAbsent := uploadOptions()
	if size <= partSize { // minio-go would put the condition on the wrong request of a multipart upload
		ifAbsent.SetMatchETagExcept("*")
	}
	if err = b.upload(ctx, name, zip, size, ifAbsent); statusOf(err) == http.StatusNotImplemented {
		err = b.upload(ctx, name, zip, size, uploadOptions())
	}
	if statusOf(err) == http.StatusPreconditionFailed {
		err = fs.ErrExist
	}
	return b.wrapError("uploading "+name+" to", err)
}

// Replace uploads a zip, over any of that name.
func (b *Bucket) Replace(ctx context.Context, name string, zip io.ReaderAt, size int64) error {
	if err := CheckName(name); err != nil {
		return err
	}
	return b.wrapError("uploading "+name+" to", b.upload(ctx, name, zip, size, uploadOptions()))
}

func (b *Bucket) upload(ctx context.Context, name string, zip io.ReaderAt, size int64, o minio.PutObjectOptions) error {
	content := io.NewSectionReader(zip, 0, size)
	_, err := b.client.PutObject(ctx, b.place.Bucket, b.prefix+name+Extension, content, size, o)
	return err
}

// Reach succeeds if the server answers at all, even with a refusal.
func (b *Bucket) Reach(ctx context.Context) error {
	_, err := b.client.StatObject(ctx, b.place.Bucket, b.prefix+writeTestFile, minio.StatObjectOptions{})
	if statusOf(err) != 0 {
		return nil
	}
	return b.wrapError("reaching", err)
}

func uploadOptions() minio.PutObjectOptions {
	return minio.PutObjectOptions{ContentType: "application/zip", PartSize: partSize, SendContentMd5: true}
}

// Get downloads <name>.zip, or else the object with exactly that name. With neither it fails with fs.ErrNotExist.
func (b *Bucket) Get(ctx context.Context, name string, w io.Writer) error {
	if err := CheckName(name); err != nil {
		return err
	}
	keys := []string{b.prefix + name + Extension, b.prefix + name}
	if literal := b.place.Folder + "/"; b.prefix != "" && literal != b.prefix {
		keys = append(keys, literal+name+Extension) // RKE1 kept a folder's stray slashes
	}
	for _, key := range keys {
		if err := b.download(ctx, key, w); minio.ToErrorResponse(err).Code != minio.NoSuchKey {
			return b.wrapError("downloading "+name+" from", err)
		}
	}
	return b.wrapError("downloading "+name+" from", fs.ErrNotExist)
}

func (b *Bucket) download(ctx context.Context, key string, w io.Writer) error {
	body, info, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.place.Bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	if info.Size > MaxDatabaseSize {
		return tooLarge("the object", uint64(info.Size), MaxDatabaseSize)
	}
	_, err = io.Copy(w, body)
	return err
}

// Exists tells whether <name>.zip is there.
func (b *Bucket) Exists(ctx context.Context, name string) (bool, error) {
	if err := CheckName(name); err != nil {
		return false, err
	}
	_, err := b.client.StatObject(ctx, b.place.Bucket, b.prefix+name+Extension, minio.StatObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return false, nil
	}
	return err == nil, b.wrapError("looking for "+name+" in", err)
}

// Describe reads the label of <name>.zip. Without that object it fails with fs.ErrNotExist.
func (b *Bucket) Describe(ctx context.Context, name string) (machine.SnapshotFile, error) {
	var options minio.GetObjectOptions
	if err := cmp.Or(CheckName(name), options.SetRange(0, -TailSize)); err != nil {
		return machine.SnapshotFile{}, err
	}
	var tail []byte
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.place.Bucket, b.prefix+name+Extension, options)
	if err == nil {
		defer func() { _ = body.Close() }()
		tail, err = io.ReadAll(io.LimitReader(body, TailSize))
	} else if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = fs.ErrNotExist
	}
	return Describe(name+Extension, tail), b.wrapError("looking for "+name+" in", err)
}

// List returns the zips in the folder itself, by name.
func (b *Bucket) List(ctx context.Context) ([]Object, error) {
	var objects []Object
	for info := range b.client.ListObjectsIter(ctx, b.place.Bucket, minio.ListObjectsOptions{Prefix: b.prefix}) {
		if info.Err != nil {
			return nil, b.wrapError("listing", info.Err)
		}
		name, zipped := strings.CutSuffix(strings.TrimPrefix(info.Key, b.prefix), Extension)
		if zipped && CheckName(name) == nil {
			objects = append(objects, Object{Name: name, Size: info.Size, ModTime: info.LastModified})
		}
	}
	if err := context.Cause(ctx); err != nil { // the iterator just stops
		return nil, b.wrapError("listing", err)
	}
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Name, b.Name) })
	return objects, nil
}

// Delete removes <name>.zip, if it is there.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	err := b.client.RemoveObject(ctx, b.place.Bucket, b.prefix+name+Extension, minio.RemoveObjectOptions{})
	return b.wrapError("deleting "+name+" from", err)
}

// TestWrite puts a small object in the folder and deletes it. A refused delete is ErrCannotDelete.
func (b *Bucket) TestWrite(ctx context.Context) error {
	key, text := b.prefix+writeTestFile, strings.NewReader("rke checks that it can write here\n")
	options := minio.PutObjectOptions{SendContentMd5: true}
	_, err := b.client.PutObject(ctx, b.place.Bucket, key, text, text.Size(), options)
	if err == nil {
		err = b.client.RemoveObject(ctx, b.place.Bucket, key, minio.RemoveObjectOptions{})
		if statusOf(err) == http.StatusForbidden {
			err = ErrCannotDelete
		}
	}
	return b.wrapError("testing a write to", err)
}

func statusOf(err error) int { return minio.ToErrorResponse(err).StatusCode }

// wrapError leaves out the keys: some servers quote them back.
func (b *Bucket) wrapError(doing string, err error) error {
	if err == nil {
		return nil
	}
	if answer := minio.ToErrorResponse(err); answer.StatusCode != 0 {
		text := answer.Error()
		for _, secret := range []string{b.place.SecretKey, b.place.AccessKey} {
			if secret != "" {
				text = strings.ReplaceAll(text, secret, "[hidden]")
			}
		}
		err = fmt.Errorf("the server answered %d: %s", answer.StatusCode, text)
	}
	return fmt.Errorf("%s %s at %s: %w", doing, b, b.client.EndpointURL().Host, err)
}
