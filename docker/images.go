package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
)

// Normalize spells an image name in full. A digest displaces the tag; a malformed name stays as it is.
func Normalize(ref string) string {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return ref
	}
	return named.String()
}

func (e *Engine) auth(ref string) (string, error) {
	var user, password string
	if e.options.Login != nil {
		user, password = e.options.Login(ref)
	}
	return registry.EncodeAuthConfig(registry.AuthConfig{Username: user, Password: password})
}

// Images lists the tags and digests that the host has, normalised and sorted.
func (e *Engine) Images(ctx context.Context) ([]string, error) {
	images, err := e.api.ImageList(ctx, image.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing images: %w", err)
	}
	var names []string
	for _, summary := range images {
		for _, name := range slices.Concat(summary.RepoTags, summary.RepoDigests) {
			if !strings.HasPrefix(name, "<none>") {
				names = append(names, Normalize(name))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Pull fetches an image. progress, which may be nil, is told the bytes of the layers seen so far.
func (e *Engine) Pull(ctx context.Context, ref string, progress func(done, total int64)) error {
	if e.options.Archive != nil {
		return e.loadOrPull(ctx, ref, progress)
	}
	return e.pull(ctx, ref, progress)
}

func (e *Engine) pull(ctx context.Context, ref string, progress func(done, total int64)) error {
	auth, err := e.auth(ref)
	if err != nil {
		return err
	}
	stream, err := e.api.ImagePull(ctx, ref, image.PullOptions{RegistryAuth: auth})
	if err != nil {
		return explainPull(ref, err)
	}
	defer func() { _ = stream.Close() }()
	return explainPull(ref, followPull(stream, progress))
}

// CanPull asks the image's registry, from the host, for a manifest that suits the architecture.
func (e *Engine) CanPull(ctx context.Context, ref, arch string) error {
	if archive := e.options.Archive; archive != nil {
		if _, found := archive.ForDocker(ref, arch); found {
			return nil
		}
	}
	auth, err := e.auth(ref)
	if err != nil {
		return err
	}
	found, err := e.api.DistributionInspect(ctx, ref, auth)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("timeout")
	}
	suits := len(found.Platforms) == 0
	for _, platform := range found.Platforms {
		suits = suits || platform.Architecture == arch || platform.Architecture == ""
	}
	if !suits {
		err = errors.New("no matching manifest for " + arch)
	}
	return e.notInArchive(explainPull(ref, err), arch)
}

// PullError is a failed pull whose cause is known.
type PullError struct {
	Image, Cause, Remedy string
	Err                  error
}

func (e *PullError) Error() string {
	return fmt.Sprintf("cannot pull %s: %s; %s (%v)", e.Image, e.Cause, e.Remedy, e.Err)
}

func (e *PullError) Unwrap() error { return e.Err }

func followPull(stream io.Reader, progress func(done, total int64)) error {
	type layer struct{ Current, Total int64 }
	layers := map[string]layer{}
	var sum layer
	for decoder := json.NewDecoder(stream); ; {
		var event struct {
			ID, Status     string
			ProgressDetail layer
			ErrorDetail    *struct{ Message string }
		}
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if event.ErrorDetail != nil {
			return errors.New(event.ErrorDetail.Message)
		}
		before, now := layers[event.ID], event.ProgressDetail
		switch event.Status {
		case "Downloading":
		case "Download complete", "Pull complete":
			now = layer{before.Total, before.Total}
		default:
			continue
		}
		layers[event.ID] = now
		sum = layer{sum.Current + now.Current - before.Current, sum.Total + now.Total - before.Total}
		if progress != nil {
			progress(sum.Current, sum.Total)
		}
	}
}

// explainPull goes by the text, since Docker passes a registry's answers on as prose.
func explainPull(ref string, err error) error {
	if err == nil {
		return nil
	}
	text := strings.ToLower(err.Error())
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
	}
	var cause, remedy string
	switch {
	case says("error during connect", "docker daemon"):
		return fmt.Errorf("cannot pull %s: %w", ref, err)
	case says("toomanyrequests", "too many requests"):
		cause, remedy = "the registry limits pulls", "add a login to private_registries, or try later"
	case says("unauthorized", "denied", "authentication required", "no basic auth", "forbidden"):
		cause = "the registry refused the login, or has no such repository"
		remedy = "check the name and private_registries"
	case says("no matching manifest", "no match for platform"):
		cause, remedy = "it is not built for this host's processor", "choose another in system_images"
	case says("manifest unknown", "not found", "name unknown"):
		cause, remedy = "the registry has no such tag", "check kubernetes_version and system_images"
	case says("x509", "http response to https"):
		cause = "the host does not trust the registry"
		remedy = "put its CA in /etc/docker/certs.d, or list it in Docker's insecure-registries"
	case says("dial tcp", "no such host", "timeout", "connection re", "unreachable"):
		cause, remedy = "the host cannot reach the registry", "check its DNS, its firewall and Docker's proxy settings"
	default:
		return fmt.Errorf("cannot pull %s: %w", ref, err)
	}
	return &PullError{Image: ref, Cause: cause, Remedy: remedy, Err: err}
}
