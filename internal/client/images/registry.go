package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
	utilio "k8s.io/utils/io"

	"rke/internal/pure/config"
)

// Registries are reached from this machine.
type Registries struct {
	// Default is the one of cluster.yml that has is_default, or "".
	Default string
	// Login gives that of cluster.yml for an image. Where there is none, Docker's on this machine is used.
	Login     func(image string) (user, password string)
	PlainHTTP bool
}

// Resolve implements authn.Keychain.
func (r Registries) Resolve(target authn.Resource) (authn.Authenticator, error) {
	if user, password := r.Login(target.String()); user != "" {
		return &authn.Basic{Username: user, Password: password}, nil
	}
	return authn.DefaultKeychain.Resolve(target)
}

func (r Registries) options() []remote.Option {
	return []remote.Option{remote.WithAuthFromKeychain(r), remote.WithUserAgent("rke")}
}

func (r Registries) reference(image string) (name.Reference, error) {
	if r.PlainHTTP {
		return name.ParseReference(image, name.Insecure)
	}
	return name.ParseReference(image)
}

// placeOf is where the default registry keeps a chart or a manifest.
func (r Registries) placeOf(download string) string {
	return r.Default + "/rke/downloads:" + digestOf([]byte(download)).Hex
}

// Download gives a chart or a manifest that Push has put into the default registry.
func (r Registries) Download(ctx context.Context, download string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ref, err := r.reference(r.placeOf(download))
	if err != nil {
		return nil, err
	}
	artifact, err := remote.Image(ref, append(r.options(), remote.WithContext(ctx))...)
	if isAbsent(err) {
		return nil, errors.New("`rke images push` has not put it there")
	} else if err != nil {
		return nil, err
	}
	layers, err := artifact.Layers()
	if err != nil || len(layers) != 1 {
		return nil, cmp.Or(err, fmt.Errorf("%s is not from `rke images push`", ref))
	}
	content, err := layers[0].Compressed()
	if err != nil {
		return nil, err
	}
	defer func() { _ = content.Close() }()
	return utilio.ReadAtMost(content, maxDocument)
}

func isAbsent(err error) bool {
	refusal, ok := errors.AsType[*transport.Error](err)
	return ok && refusal.StatusCode == http.StatusNotFound
}

// Push fills the default registry, and tells pushed of each entry and whether it was there already.
func (r Registries) Push(ctx context.Context, a *Archive, pushed func(what string, wasThere bool)) error {
	pusher, err := remote.NewPusher(r.options()...)
	if err != nil {
		return err
	}
	for _, entry := range a.entries {
		image, download := entry.Annotations[nameKey], entry.Annotations[downloadKey]
		target, what := r.placeOf(download), download
		if image != "" {
			target = config.Mirrored(r.Default, image)
			what = target
		}
		ref, err := r.reference(target)
		wasThere := false
		if err == nil && image != "" {
			wasThere, err = r.holds(ctx, ref, a.builds[image])
		}
		if err == nil && !wasThere {
			err = a.pushTree(ctx, pusher, ref, entry)
		}
		if err != nil {
			return fmt.Errorf("pushing %s: %w", what, err)
		}
		pushed(what, wasThere)
	}
	return nil
}

// holds also refuses to move a tag away from an architecture that other hosts may need.
func (r Registries) holds(ctx context.Context, ref name.Reference, ours map[string]Build) (bool, error) {
	top, err := remote.Get(ref, append(r.options(), remote.WithContext(ctx))...)
	if err != nil {
		if isAbsent(err) {
			err = nil
		}
		return false, err
	}
	theirs, err := buildsOf(top)
	if err != nil {
		return false, err
	}
	same, others := map[string]bool{}, []string{}
	for _, d := range theirs {
		if build, found := ours[archOf(d)]; found && build.Digest == d.Digest {
			same[archOf(d)] = true
		} else if !found && archOf(d) != "" {
			others = append(others, archOf(d))
		}
	}
	if len(same) < len(ours) && len(others) > 0 {
		return false, fmt.Errorf("the registry has it for %s, and the archive does not; "+
			"save that too with --arch, or delete the tag there", strings.Join(others, ", "))
	}
	return len(same) == len(ours), nil
}

func (a *Archive) pushTree(ctx context.Context, pusher *remote.Pusher, ref name.Reference, d v1.Descriptor) error {
	p, err := a.partsOf(d)
	if err != nil {
		return err
	}
	for _, child := range p.Manifests {
		if err := a.pushTree(ctx, pusher, ref.Context().Digest(child.Digest.String()), child); err != nil {
			return err
		}
	}
	for _, blob := range p.blobs() {
		layer, err := partial.CompressedToLayer(storedBlob{blob, a})
		if err == nil {
			err = pusher.Upload(ctx, ref.Context(), layer)
		}
		if err != nil {
			return err
		}
	}
	return pusher.Put(ctx, ref, storedManifest{d, a})
}

// storedManifest is a manifest or an index as the library reads it.
type storedManifest struct {
	descriptor v1.Descriptor
	archive    *Archive
}

func (s storedManifest) RawManifest() ([]byte, error)        { return s.archive.read(s.descriptor.Digest) }
func (s storedManifest) MediaType() (types.MediaType, error) { return s.descriptor.MediaType, nil }
