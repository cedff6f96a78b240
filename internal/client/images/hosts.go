package images

import (
	"errors"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"rke/docker"
	"rke/internal/client/cri"
)

// Path is that of the file.
func (a *Archive) Path() string { return a.contents.Path }

// ForDocker gives an image as `docker load` reads it. It is false if the archive lacks it.
func (a *Archive) ForDocker(image, arch string) (docker.Loadable, bool) {
	build, found := a.Build(image, arch)
	if !found {
		return docker.Loadable{}, false
	}
	size := build.Manifest.Config.Size
	for _, layer := range build.Manifest.Layers {
		size += layer.Size
	}
	return docker.Loadable{Size: size, Write: func(w io.Writer) error {
		tag, err := name.NewTag(docker.Normalize(image))
		if err != nil {
			return errors.New("an image that is named by its digest cannot be loaded; give it a tag in system_images")
		}
		whole, err := partial.CompressedToImage(storedImage{build})
		if err != nil {
			return err
		}
		return tarball.Write(tag, whole, w)
	}}, true
}

// ForContainerd gives an image as its blobs.
func (a *Archive) ForContainerd(image, arch string) (cri.Image, bool) {
	build, found := a.Build(image, arch)
	if !found {
		return cri.Image{}, false
	}
	blobOf := func(d v1.Descriptor) cri.Blob {
		content, _ := a.blob(d.Digest) // Open has looked for each
		return cri.Blob{MediaType: string(d.MediaType), Digest: d.Digest.String(), Content: content}
	}
	whole := cri.Image{Name: docker.Normalize(image), Manifest: blobOf(build.Descriptor)}
	for _, d := range (parts{Config: build.Manifest.Config, Layers: build.Manifest.Layers}).blobs() {
		whole.Parts = append(whole.Parts, blobOf(d))
	}
	return whole, true
}

// storedImage is a Build as the library reads it.
type storedImage struct{ build Build }

func (s storedImage) MediaType() (types.MediaType, error) { return s.build.MediaType, nil }
func (s storedImage) RawManifest() ([]byte, error)        { return s.build.archive.read(s.build.Digest) }

func (s storedImage) RawConfigFile() ([]byte, error) {
	return s.build.archive.read(s.build.Manifest.Config.Digest)
}

func (s storedImage) LayerByDigest(digest v1.Hash) (partial.CompressedLayer, error) {
	for _, layer := range s.build.Manifest.Layers {
		if layer.Digest == digest {
			return storedBlob{layer, s.build.archive}, nil
		}
	}
	return nil, fmt.Errorf("the image has no layer %s", digest)
}

// storedBlob is a blob as the library reads it.
type storedBlob struct {
	descriptor v1.Descriptor
	archive    *Archive
}

func (s storedBlob) Digest() (v1.Hash, error)            { return s.descriptor.Digest, nil }
func (s storedBlob) Size() (int64, error)                { return s.descriptor.Size, nil }
func (s storedBlob) MediaType() (types.MediaType, error) { return s.descriptor.MediaType, nil }

func (s storedBlob) Compressed() (io.ReadCloser, error) {
	blob, err := s.archive.blob(s.descriptor.Digest)
	return io.NopCloser(blob), err
}
