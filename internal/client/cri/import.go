package cri

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	imagesapi "github.com/containerd/containerd/api/services/images/v1"
	leasesapi "github.com/containerd/containerd/api/services/leases/v1"
	"github.com/containerd/containerd/api/types"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"rke/internal/tools/retry"
)

const (
	// pinLabel keeps an image from the kubelet's collection.
	pinLabel, pinned = "io.cri-containerd.pinned", "pinned"
	chunkSize        = 256 << 10
	// leaseLife is how long the blobs of an import that was killed are kept for the rerun.
	leaseLife = 24 * time.Hour
)

// Image is one for a single architecture.
type Image struct {
	Name     string
	Manifest Blob
	Parts    []Blob // its configuration and layers
}

// Size is that of all its blobs.
func (i Image) Size() int64 {
	size := i.Manifest.Content.Size()
	for _, part := range i.Parts {
		size += part.Content.Size()
	}
	return size
}

// Blob is a part of an image.
type Blob struct {
	MediaType, Digest string
	Content           *io.SectionReader
}

func inPodsNamespace(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "containerd-namespace", "k8s.io")
}

// Pinned has, by name, the digest of each image that the kubelet must not delete.
func Pinned(ctx context.Context, dial Dial) (map[string]string, error) {
	conn, err := open(dial)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(inPodsNamespace(ctx), readyTimeout)
	defer cancel()
	request := &imagesapi.ListImagesRequest{Filters: []string{fmt.Sprintf("labels.%q==%s", pinLabel, pinned)}}
	reply, err := imagesapi.NewImagesClient(conn).List(ctx, request)
	digests := map[string]string{}
	for _, image := range reply.GetImages() {
		digests[image.Name] = image.Target.GetDigest()
	}
	return digests, err
}

// Unpin leaves an image to the kubelet's collection.
func Unpin(ctx context.Context, dial Dial, name string) error {
	conn, err := open(dial)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	// A label that is named and not given is removed. containerd crashes on an image without a target.
	_, err = imagesapi.NewImagesClient(conn).Update(inPodsNamespace(ctx), &imagesapi.UpdateImageRequest{
		Image:      &imagesapi.Image{Name: name, Target: &types.Descriptor{}},
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"labels." + pinLabel}},
	})
	return unless(codes.NotFound, err)
}

func unless(code codes.Code, err error) error {
	if status.Code(err) == code {
		return nil
	}
	return err
}

// Import sends the blobs that containerd lacks, and pins the image. The first container of it unpacks it.
// sent is told of the bytes as they go, or are found there.
func Import(ctx context.Context, dial Dial, image Image, sent func(bytes int64)) error {
	conn, err := open(dial)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if err := store(inPodsNamespace(ctx), conn, image, sent); err != nil {
		return fmt.Errorf("containerd did not take %s: %s", image.Name, status.Convert(err).Message())
	}
	// The CRI plugin hears of it by an event.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return retry.Until(ctx, 50*time.Millisecond, func() error {
		if id, err := ImageID(ctx, dial, image.Name); id == "" {
			return cmp.Or(err, fmt.Errorf("containerd has %s, and does not offer it to the kubelet", image.Name))
		}
		return nil
	})
}

func store(ctx context.Context, conn *grpc.ClientConn, image Image, sent func(int64)) error {
	leases, content := leasesapi.NewLeasesClient(conn), contentapi.NewContentClient(conn)
	expiry := map[string]string{"containerd.io/gc.expire": time.Now().Add(leaseLife).UTC().Format(time.RFC3339)}
	lease, err := leases.Create(ctx, &leasesapi.CreateRequest{ID: "rke-" + rand.Text(), Labels: expiry})
	if err != nil {
		return err
	}
	leased := metadata.AppendToOutgoingContext(ctx, "containerd-lease", lease.Lease.ID)
	for _, blob := range append(slices.Clone(image.Parts), image.Manifest) {
		if err := writeBlob(leased, content, blob, sent); err != nil {
			return err
		}
	}
	// These labels keep the parts for as long as the manifest lives.
	references, mask := map[string]string{}, &fieldmaskpb.FieldMask{}
	for i, part := range image.Parts {
		label := "containerd.io/gc.ref.content.rke." + strconv.Itoa(i)
		references[label], mask.Paths = part.Digest, append(mask.Paths, "labels."+label)
	}
	info := &contentapi.Info{Digest: image.Manifest.Digest, Labels: references}
	if _, err := content.Update(leased, &contentapi.UpdateRequest{Info: info, UpdateMask: mask}); err != nil {
		return err
	}
	if err := pin(leased, imagesapi.NewImagesClient(conn), image); err != nil {
		return err
	}
	_, err = leases.Delete(ctx, &leasesapi.DeleteRequest{ID: lease.Lease.ID})
	return err
}

func pin(ctx context.Context, images imagesapi.ImagesClient, image Image) error {
	manifest := image.Manifest
	named := &imagesapi.Image{
		Name: image.Name, Labels: map[string]string{pinLabel: pinned},
		Target: &types.Descriptor{MediaType: manifest.MediaType, Digest: manifest.Digest,
			Size: manifest.Content.Size()},
	}
	_, err := images.Create(ctx, &imagesapi.CreateImageRequest{Image: named})
	if status.Code(err) == codes.AlreadyExists {
		_, err = images.Update(ctx, &imagesapi.UpdateImageRequest{Image: named})
	}
	return err
}

func writeBlob(ctx context.Context, content contentapi.ContentClient, blob Blob, sent func(int64)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := content.Write(ctx)
	if err != nil {
		return err
	}
	size := blob.Content.Size()
	err = stream.Send(&contentapi.WriteContentRequest{
		Action: contentapi.WriteAction_STAT, Ref: "rke-" + blob.Digest, Total: size, Expected: blob.Digest,
	})
	if err == nil {
		_, err = stream.Recv()
	}
	if err != nil {
		sent(size)
		return unless(codes.AlreadyExists, err)
	}
	// Each chunk is answered, and the next does not wait for that.
	var sending errgroup.Group
	sending.Go(func() error {
		err := sendChunks(stream, blob, sent)
		if err != nil && !errors.Is(err, io.EOF) { // at which Recv has the cause
			cancel()
			return err
		}
		return nil
	})
	for reply := new(contentapi.WriteContentResponse); err == nil && reply.Action != contentapi.WriteAction_COMMIT; {
		reply, err = stream.Recv()
	}
	return cmp.Or(sending.Wait(), unless(codes.AlreadyExists, err))
}

func sendChunks(stream contentapi.Content_WriteClient, blob Blob, sent func(int64)) error {
	chunk, size := make([]byte, chunkSize), blob.Content.Size()
	for offset := int64(0); offset < size; offset += chunkSize {
		data := chunk[:min(chunkSize, size-offset)]
		if n, err := blob.Content.ReadAt(data, offset); n < len(data) {
			return fmt.Errorf("reading the archive: %v", err)
		}
		request := &contentapi.WriteContentRequest{Action: contentapi.WriteAction_WRITE, Offset: offset, Data: data}
		if err := stream.Send(request); err != nil {
			return err
		}
		sent(int64(len(data)))
	}
	return stream.Send(&contentapi.WriteContentRequest{
		Action: contentapi.WriteAction_COMMIT, Offset: size, Total: size, Expected: blob.Digest,
	})
}
