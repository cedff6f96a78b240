package images

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"rke/internal/pure/machine"
)

// Wanted is an image to save.
type Wanted struct {
	// Name is spelt in full. From, if set, is the name that it is pulled by.
	Name, From string
	Reach      machine.Reach
}

// Order is what an archive is to hold.
type Order struct {
	Images        []Wanted
	Architectures []string
	Downloads     map[string][]byte
	// Saving is told of each image as it begins.
	Saving func(image string)
}

// Save writes an archive. It asks for every image before it downloads any, and replaces the file only when done.
func (r Registries) Save(ctx context.Context, path string, order Order) error {
	puller, err := remote.NewPuller(r.options()...)
	if err != nil {
		return err
	}
	s := saver{Registries: r, puller: puller, written: map[v1.Hash]bool{}}
	found := make([]selection, len(order.Images))
	var errs []error
	for i, image := range order.Images {
		if found[i], err = s.find(ctx, image, order.Architectures); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", cmp.Or(image.From, image.Name), err))
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	// A rerun writes over what a killed run has left.
	partial := path + ".partial"
	file, err := os.Create(partial)
	if err != nil {
		return err
	}
	s.out = tar.NewWriter(file)
	if err = cmp.Or(s.writeAll(ctx, order, found), s.out.Close(), file.Sync(), file.Close()); err != nil {
		_ = os.Remove(partial)
		return err
	}
	return os.Rename(partial, path)
}

type saver struct {
	Registries
	puller  *remote.Puller
	out     *tar.Writer
	written map[v1.Hash]bool
}

// selection is the manifest or index that stands for an image in the archive.
type selection struct {
	repository name.Repository
	descriptor v1.Descriptor
	text       []byte
}

func (s saver) find(ctx context.Context, image Wanted, architectures []string) (selection, error) {
	ref, err := s.reference(cmp.Or(image.From, image.Name))
	if err != nil {
		return selection{}, err
	}
	top, err := s.puller.Get(ctx, ref)
	if err != nil {
		return selection{}, err
	}
	chosen := selection{ref.Context(), describe(top.MediaType, top.Manifest), top.Manifest}
	builds, err := buildsOf(top)
	if err != nil {
		return chosen, err
	}
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: top.MediaType}
	for _, arch := range architectures {
		i := slices.IndexFunc(builds, func(build v1.Descriptor) bool { return archOf(build) == arch })
		if i < 0 {
			return chosen, fmt.Errorf("it is not built for %s", arch)
		}
		index.Manifests = append(index.Manifests, builds[i])
	}
	if !top.MediaType.IsIndex() {
		chosen.descriptor.Platform = builds[0].Platform
		return chosen, nil
	}
	// A name with a digest would not fit an index that leaves architectures out.
	if _, byDigest := ref.(name.Digest); !byDigest {
		chosen.text, err = json.Marshal(index)
		chosen.descriptor = describe(top.MediaType, chosen.text)
	}
	return chosen, err
}

// buildsOf lists the manifests behind a name, with their platforms.
func buildsOf(top *remote.Descriptor) ([]v1.Descriptor, error) {
	if top.MediaType.IsIndex() {
		var p parts
		err := json.Unmarshal(top.Manifest, &p)
		return p.Manifests, err
	}
	image, err := top.Image()
	if err != nil {
		return nil, err
	}
	settings, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	only := top.Descriptor
	only.Platform = settings.Platform()
	return []v1.Descriptor{only}, nil
}

func (s saver) writeAll(ctx context.Context, order Order, found []selection) error {
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for i, image := range order.Images {
		order.Saving(image.Name)
		if err := s.writeTree(ctx, found[i]); err != nil {
			return fmt.Errorf("%s: %w", image.Name, err)
		}
		entry := found[i].descriptor
		entry.Annotations = map[string]string{nameKey: image.Name, importNameKey: image.Name}
		if image.Reach != "" {
			entry.Annotations[reachKey] = string(image.Reach)
		}
		index.Manifests = append(index.Manifests, entry)
	}
	for _, name := range slices.Sorted(maps.Keys(order.Downloads)) {
		entry, err := s.writeDownload(order.Downloads[name])
		if err != nil {
			return err
		}
		entry.Annotations = map[string]string{downloadKey: name}
		index.Manifests = append(index.Manifests, entry)
	}
	text, err := json.Marshal(index)
	// The index goes last, so that an archive that was cut short has none.
	return cmp.Or(err, s.writeText("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)),
		s.writeText(indexFile, text))
}

func (s saver) writeTree(ctx context.Context, top selection) error {
	var p parts
	if err := json.Unmarshal(top.text, &p); err != nil {
		return err
	}
	for _, child := range p.Manifests {
		got, err := s.puller.Get(ctx, top.repository.Digest(child.Digest.String()))
		if err == nil {
			err = s.writeTree(ctx, selection{top.repository, child, got.Manifest})
		}
		if err != nil {
			return err
		}
	}
	for _, blob := range p.blobs() {
		if err := s.copyBlob(ctx, top.repository, blob); err != nil {
			return err
		}
	}
	return s.writeBlob(top.text)
}

func (s saver) copyBlob(ctx context.Context, from name.Repository, blob v1.Descriptor) error {
	if s.written[blob.Digest] {
		return nil
	}
	s.written[blob.Digest] = true
	layer, err := s.puller.Layer(ctx, from.Digest(blob.Digest.String()))
	if err != nil {
		return err
	}
	content, err := layer.Compressed() // which checks the digest
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	return s.write(blobPath(blob.Digest), blob.Size, content)
}

// writeDownload wraps a file as an artifact, which a registry can hold.
func (s saver) writeDownload(content []byte) (v1.Descriptor, error) {
	settings := []byte("{}")
	manifest, err := json.Marshal(v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1,
		Config: describe("application/vnd.rke.download.config.v1+json", settings),
		Layers: []v1.Descriptor{describe("application/octet-stream", content)},
	})
	err = cmp.Or(err, s.writeBlob(settings), s.writeBlob(content), s.writeBlob(manifest))
	return describe(types.OCIManifestSchema1, manifest), err
}

func (s saver) writeBlob(content []byte) error {
	digest := digestOf(content)
	if s.written[digest] {
		return nil
	}
	s.written[digest] = true
	return s.writeText(blobPath(digest), content)
}

func (s saver) writeText(member string, content []byte) error {
	return s.write(member, int64(len(content)), bytes.NewReader(content))
}

func (s saver) write(member string, size int64, content io.Reader) error {
	err := s.out.WriteHeader(&tar.Header{Name: member, Size: size, Mode: 0o644})
	if err == nil {
		_, err = io.Copy(s.out, content)
	}
	return err
}
