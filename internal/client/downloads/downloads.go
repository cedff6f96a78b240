// Package downloads finds charts and manifests where their servers are out of reach.
package downloads

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
)

// Source has downloads under their names.
type Source interface {
	// Download returns fs.ErrNotExist for a name that it lacks.
	Download(ctx context.Context, name string) ([]byte, error)
}

// Store stands between rke and the servers of charts and manifests. A nil one goes straight to those.
type Store struct {
	// Archive, if set, is asked first.
	Archive Source
	// Mirror, if set, is asked for what never changes, when its own server fails.
	Mirror Source
	// Keep, if set, is given each download, on any goroutine.
	Keep func(name string, content []byte)
}

// Fetch reads from the origin.
type Fetch func(context.Context) ([]byte, error)

// Get is for content that may change under its name. The name must hold no secret.
func (s *Store) Get(ctx context.Context, name string, fetch Fetch) (content []byte, err error) {
	if s == nil {
		return fetch(ctx)
	}
	if err = fs.ErrNotExist; s.Archive != nil {
		content, err = s.Archive.Download(ctx, name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		content, err = fetch(ctx)
	}
	if err == nil && s.Keep != nil {
		s.Keep(name, content)
	}
	return content, err
}

// GetPinned is for a name that stands for one content.
func (s *Store) GetPinned(ctx context.Context, name string, fetch Fetch) ([]byte, error) {
	return s.Get(ctx, name, func(ctx context.Context) ([]byte, error) {
		content, err := fetch(ctx)
		if err == nil || s == nil || s.Mirror == nil || ctx.Err() != nil {
			return content, err
		}
		content, mirrorErr := s.Mirror.Download(ctx, name)
		if mirrorErr != nil {
			return nil, fmt.Errorf("%w; nor does the default registry give it: %w", err, mirrorErr)
		}
		return content, nil
	})
}
