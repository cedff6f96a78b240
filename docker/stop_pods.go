package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"golang.org/x/sync/errgroup"
)

// Labels that cri-dockerd gives to a pod's containers.
const (
	sandboxLabel   = "io.kubernetes.sandbox.id"
	graceLabel     = "annotation.io.kubernetes.pod.terminationGracePeriod"
	preStopLabel   = "annotation.io.kubernetes.container.preStopHandler"
	daemonSetLabel = "pod-template-generation" // on the sandbox
)

// leastGrace is what a kubelet leaves a container whose hook has used up its time.
const leastGrace = 2 * time.Second

// StopDockerPods ends the pods of a kubelet that is gone as it would have: with their preStop hooks and within their
// grace periods, up to limit. It leaves those of DaemonSets, on which the others' network and volumes may depend.
func (e *Engine) StopDockerPods(ctx context.Context, limit time.Duration) error {
	listed, err := e.list(ctx)
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, c := range podStops(listed, limit) {
		group.Go(func() error { return e.stopGracefully(ctx, c) })
	}
	return group.Wait()
}

// podStop is how one container is to be stopped. The hook is a command or a pause.
type podStop struct {
	id           string
	grace, pause time.Duration
	command      []string
}

func podStops(listed []container.Summary, limit time.Duration) (stops []podStop) {
	ofDaemonSet := map[string]bool{}
	for _, c := range listed {
		ofDaemonSet[c.ID] = c.Labels[daemonSetLabel] != ""
	}
	for _, c := range listed {
		seconds, err := strconv.ParseInt(c.Labels[graceLabel], 10, 32)
		runs := isRKE1Leftover(c) && c.State == container.StateRunning
		if err != nil || !runs || ofDaemonSet[c.Labels[sandboxLabel]] {
			continue
		}
		var hook struct {
			Exec  struct{ Command []string }
			Sleep struct{ Seconds int32 }
		}
		_ = json.Unmarshal([]byte(c.Labels[preStopLabel]), &hook) // most have none
		stops = append(stops, podStop{
			id: c.ID, grace: min(time.Duration(seconds)*time.Second, limit),
			pause: time.Duration(hook.Sleep.Seconds) * time.Second, command: hook.Exec.Command,
		})
	}
	return stops
}

func (e *Engine) stopGracefully(ctx context.Context, c podStop) error {
	end := time.Now().Add(c.grace)
	hook, cancel := context.WithDeadline(ctx, end)
	defer cancel()
	if len(c.command) > 0 {
		_, _ = e.Exec(hook, c.id, c.command...) // a kubelet stops the container whatever its hook says
	}
	select {
	case <-hook.Done():
	case <-time.After(c.pause):
	}
	seconds := int(math.Ceil(max(time.Until(end), leastGrace).Seconds()))
	err := e.api.ContainerStop(ctx, c.id, container.StopOptions{Timeout: &seconds})
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("stopping container %.12s: %w", c.id, err)
	}
	return nil
}
