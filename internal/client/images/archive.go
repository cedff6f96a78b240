// Package images writes and reads the one file that holds all that a cluster would download, and fills a registry
// from it. The file is a tar of an OCI image layout. Layers are streamed, so memory does not grow with it.
package images

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"rke/docker"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// The annotations of an entry in the archive's index. Other tools know an image by the first two.
const (
	nameKey       = "org.opencontainers.image.ref.name"
	importNameKey = "io.containerd.image.name"
	reachKey      = "io.cattle.rke.reach"
	downloadKey   = "io.cattle.rke.download"
)

const (
	indexFile = "index.json"
	// maxDocument bounds what is read whole: manifests, charts and indexes.
	maxDocument = 64 << 20
)

// Archive is an open file of `rke images save`. It is safe for concurrent use.
type Archive struct {
	file    *os.File
	members map[string]*io.SectionReader
	entries []v1.Descriptor
	// builds has each image's manifest for each architecture, also under its name in the default registry.
	builds   map[string]map[string]Build
	contents machine.Archive
}

// Build is an image for one architecture.
type Build struct {
	v1.Descriptor
	Manifest *v1.Manifest
	archive  *Archive
}

// Open reads the archive's table of contents. registry is the default one of cluster.yml, or "".
func Open(path, registry string) (*Archive, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	a := &Archive{
		file: file, members: map[string]*io.SectionReader{}, builds: map[string]map[string]Build{},
		contents: machine.Archive{Path: path, Images: map[string]machine.ArchivedImage{}},
	}
	if err = a.findMembers(); err == nil {
		err = a.readIndex(registry)
	}
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("%s is not a whole, uncompressed archive of `rke images save`: %w", path, err)
	}
	return a, nil
}

// Close closes the file.
func (a *Archive) Close() error { return a.file.Close() }

// Contents lists the images.
func (a *Archive) Contents() machine.Archive { return a.contents }

func (a *Archive) findMembers() error {
	for reader := tar.NewReader(a.file); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		offset, err := a.file.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		a.members[path.Clean(header.Name)] = io.NewSectionReader(a.file, offset, header.Size)
	}
}

func (a *Archive) readIndex(registry string) error {
	text := a.members[indexFile]
	if text == nil {
		return errors.New("it has no " + indexFile)
	}
	index, err := v1.ParseIndexManifest(io.LimitReader(text, maxDocument))
	if err != nil {
		return err
	}
	a.entries = index.Manifests
	for _, entry := range a.entries {
		name := entry.Annotations[nameKey]
		if name == "" {
			continue
		}
		builds := map[string]Build{}
		if err := a.findBuilds(entry, builds); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		image := machine.ArchivedImage{Digests: map[string]string{}}
		for arch, build := range builds {
			image.Digests[arch] = build.Digest.String()
		}
		if mirrored := config.Mirrored(registry, name); a.builds[mirrored] == nil {
			a.builds[mirrored], a.contents.Images[mirrored] = builds, image
		}
		image.Reach = machine.Reach(entry.Annotations[reachKey])
		a.builds[name], a.contents.Images[name] = builds, image
	}
	return nil
}

func (a *Archive) findBuilds(entry v1.Descriptor, builds map[string]Build) error {
	parts, err := a.partsOf(entry)
	if err != nil {
		return err
	}
	for _, child := range parts.Manifests {
		if err := a.findBuilds(child, builds); err != nil {
			return err
		}
	}
	arch := archOf(entry)
	if _, found := builds[arch]; found || arch == "" || !entry.MediaType.IsImage() {
		return nil
	}
	for _, blob := range parts.blobs() {
		if _, err := a.blob(blob.Digest); err != nil {
			return err
		}
	}
	builds[arch] = Build{entry, &v1.Manifest{Config: parts.Config, Layers: parts.Layers}, a}
	return nil
}

// archOf is "" for what no host can run.
func archOf(d v1.Descriptor) string {
	if d.Platform == nil || d.Platform.OS != "linux" {
		return ""
	}
	return d.Platform.Architecture
}

// parts are what a manifest or an index refers to.
type parts struct {
	Manifests, Layers []v1.Descriptor
	Config            v1.Descriptor
}

func (p parts) blobs() []v1.Descriptor {
	if p.Config.Digest.Hex == "" {
		return nil
	}
	// Windows' base layers are in no registry.
	return slices.DeleteFunc(append([]v1.Descriptor{p.Config}, p.Layers...), func(d v1.Descriptor) bool {
		return !d.MediaType.IsDistributable()
	})
}

func (a *Archive) partsOf(d v1.Descriptor) (p parts, err error) {
	text, err := a.read(d.Digest)
	if err == nil {
		err = json.Unmarshal(text, &p)
	}
	return p, err
}

func blobPath(digest v1.Hash) string { return "blobs/" + digest.Algorithm + "/" + digest.Hex }

// blob is not checked: Docker, containerd and registries do that as they take it.
func (a *Archive) blob(digest v1.Hash) (*io.SectionReader, error) {
	member := a.members[blobPath(digest)]
	if member == nil {
		return nil, fmt.Errorf("%s is missing", digest)
	}
	return io.NewSectionReader(member.Outer()), nil
}

func (a *Archive) read(digest v1.Hash) ([]byte, error) {
	blob, err := a.blob(digest)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(blob, maxDocument))
	if err == nil && digestOf(content) != digest {
		err = fmt.Errorf("%s is damaged", digest)
	}
	return content, err
}

func digestOf(content []byte) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(content))}
}

func describe(kind types.MediaType, content []byte) v1.Descriptor {
	return v1.Descriptor{MediaType: kind, Size: int64(len(content)), Digest: digestOf(content)}
}

// Download gives a chart or a manifest.
func (a *Archive) Download(_ context.Context, name string) ([]byte, error) {
	i := slices.IndexFunc(a.entries, func(entry v1.Descriptor) bool { return entry.Annotations[downloadKey] == name })
	if i < 0 {
		return nil, fs.ErrNotExist
	}
	p, err := a.partsOf(a.entries[i])
	if err != nil || len(p.Layers) != 1 {
		return nil, fmt.Errorf("%s: its copy is damaged", a.contents.Path)
	}
	content, err := a.read(p.Layers[0].Digest)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", a.contents.Path, err)
	}
	return content, nil
}

// Build finds an image, however its name is spelt.
func (a *Archive) Build(image, arch string) (Build, bool) {
	build, found := a.builds[docker.Normalize(image)][arch]
	return build, found
}
