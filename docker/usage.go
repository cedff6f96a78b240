package docker

import (
	"context"
	"fmt"

	"github.com/docker/docker/api/types"
)

// ImageBytes is the room that the host's images take, with shared layers counted once.
func (e *Engine) ImageBytes(ctx context.Context) (int64, error) {
	usage, err := e.api.DiskUsage(ctx, types.DiskUsageOptions{Types: []types.DiskUsageObject{types.ImageObject}})
	if err != nil {
		return 0, fmt.Errorf("measuring images: %w", err)
	}
	return usage.LayersSize, nil
}
