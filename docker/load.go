package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// Archive has images that need no registry.
type Archive interface {
	Path() string
	ForDocker(image, arch string) (Loadable, bool)
}

// Loadable is an image in the form of `docker save`.
type Loadable struct {
	Size  int64 // roughly
	Write func(io.Writer) error
}

// loadOrPull takes the image from the archive if that has it.
func (e *Engine) loadOrPull(ctx context.Context, ref string, progress func(done, total int64)) error {
	version, err := e.api.ServerVersion(ctx)
	if err != nil {
		return explainPull(ref, err)
	}
	image, found := e.options.Archive.ForDocker(ref, version.Arch)
	if !found {
		return e.notInArchive(e.pull(ctx, ref, progress), version.Arch)
	}
	if err := e.load(ctx, image, progress); err != nil {
		return fmt.Errorf("cannot load %s from %s: %w", ref, e.options.Archive.Path(), err)
	}
	return nil
}

func (e *Engine) load(ctx context.Context, image Loadable, progress func(done, total int64)) error {
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }()
	go func() { writer.CloseWithError(image.Write(&meter{writer, 0, image.Size, progress})) }()
	reply, err := e.api.ImageLoad(ctx, reader)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	return followPull(reply.Body, nil)
}

// notInArchive gives a failed pull the remedy that suits an air gap.
func (e *Engine) notInArchive(err error, arch string) error {
	if failure, ok := errors.AsType[*PullError](err); ok && e.options.Archive != nil {
		failure.Cause = fmt.Sprintf("%s does not have it for %s, and %s", e.options.Archive.Path(), arch, failure.Cause)
		failure.Remedy = "run `rke images save` again with this cluster.yml, and with --arch " + arch
	}
	return err
}

type meter struct {
	to          io.Writer
	done, total int64
	progress    func(done, total int64)
}

func (m *meter) Write(data []byte) (int, error) {
	if m.done += int64(len(data)); m.progress != nil {
		m.progress(min(m.done, m.total), m.total)
	}
	return m.to.Write(data)
}
