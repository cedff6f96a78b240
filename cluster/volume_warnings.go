package cluster

import (
	"context"
	"fmt"
)

// volumeWarnings name the data that stays behind on hosts that leave.
func (s *Session) volumeWarnings(ctx context.Context) (warnings []string) {
	w := s.world
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	for _, h := range w.LeavingNodes() {
		volumes, err := s.access.kube.LocalVolumes(ctx, h.Name())
		if err != nil {
			return append(warnings, fmt.Sprintf("Cannot tell which local volumes stay behind on %s: %v", h.Label(), err))
		}
		for _, volume := range volumes {
			warnings = append(warnings, fmt.Sprintf("%s leaves with the local volume %s. "+
				"The data stays on its disk, and pods that need it cannot start elsewhere", h.Label(), volume))
		}
	}
	return warnings
}
