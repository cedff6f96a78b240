package docker

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/pkg/stdcopy"
	"golang.org/x/sync/errgroup"

	"rke/internal/pure/machine"
)

// Instances returns the components and the sidekick that exist, by name.
func (e *Engine) Instances(ctx context.Context) (map[string]machine.Instance, error) {
	pattern := "^/?(" + strings.Join(append(machine.Components(), machine.Sidekick), "|") + ")$"
	listed, err := e.list(ctx, filters.Arg("name", pattern))
	if err != nil {
		return nil, err
	}
	instances := make(map[string]machine.Instance, len(listed))
	var mutex sync.Mutex
	var group errgroup.Group
	for _, summary := range listed {
		group.Go(func() error {
			instance, found, err := e.Inspect(ctx, nameOf(summary))
			if found {
				mutex.Lock()
				defer mutex.Unlock()
				instances[instance.Name] = instance
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return instances, nil
}

func (e *Engine) list(ctx context.Context, where ...filters.KeyValuePair) ([]container.Summary, error) {
	listed, err := e.api.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(where...)})
	if err != nil {
		return nil, fmt.Errorf("listing containers: %w", err)
	}
	return listed, nil
}

// nameOf passes over the names that links give a container, such as /web/db.
func nameOf(summary container.Summary) string {
	for _, name := range summary.Names {
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") {
			return name
		}
	}
	return summary.ID
}

// Inspect returns one container, and whether it exists.
func (e *Engine) Inspect(ctx context.Context, name string) (machine.Instance, bool, error) {
	seen, err := e.api.ContainerInspect(ctx, name)
	switch {
	case errdefs.IsNotFound(err):
		return machine.Instance{}, false, nil
	case err != nil:
		return machine.Instance{}, false, fmt.Errorf("inspecting container %s: %w", name, err)
	case seen.ContainerJSONBase == nil || seen.State == nil || seen.Config == nil || seen.HostConfig == nil:
		return machine.Instance{}, false, fmt.Errorf("inspecting container %s: Docker's answer is incomplete", name)
	}
	return describeInstance(seen), true, nil
}

func describeInstance(seen container.InspectResponse) machine.Instance {
	instance := machine.Instance{
		Container: machine.Container{
			Name:         strings.TrimPrefix(seen.Name, "/"),
			Image:        seen.Config.Image,
			Entrypoint:   seen.Config.Entrypoint,
			Args:         seen.Config.Cmd,
			Env:          seen.Config.Env,
			Binds:        seen.HostConfig.Binds,
			Labels:       seen.Config.Labels,
			User:         seen.Config.User,
			SecurityOpts: seen.HostConfig.SecurityOpt,
			Privileged:   seen.HostConfig.Privileged,
			ReadOnly:     seen.HostConfig.ReadonlyRootfs,
			RunOnce:      seen.HostConfig.RestartPolicy.IsNone(),
		},
		ID:         seen.ID,
		Running:    seen.State.Running && !seen.State.Restarting,
		Restarting: seen.State.Restarting,
		Restarts:   seen.RestartCount,
		ExitCode:   seen.State.ExitCode,
		LogPath:    seen.LogPath,
	}
	if seconds := seen.Config.StopTimeout; seconds != nil {
		instance.StopTimeout = time.Duration(*seconds) * time.Second
	}
	if started, err := time.Parse(time.RFC3339Nano, seen.State.StartedAt); err == nil {
		instance.StartedAt = started
	}
	return instance
}

// Logs returns the last lines that a container wrote.
func (e *Engine) Logs(ctx context.Context, name string, lines int) (string, error) {
	options := container.LogsOptions{ShowStdout: true, ShowStderr: true, Tail: strconv.Itoa(lines)}
	stream, err := e.api.ContainerLogs(ctx, name, options)
	if err != nil {
		return "", fmt.Errorf("reading the log of %s: %w", name, err)
	}
	defer func() { _ = stream.Close() }()
	var output tail
	if _, err := stdcopy.StdCopy(&output, &output, stream); err != nil {
		return "", fmt.Errorf("reading the log of %s: %w", name, err)
	}
	return output.String(), nil
}

const tailSize = 256 << 10

// tail keeps the end of what is written to it.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-tailSize):]
	return len(p), nil
}

func (t *tail) String() string { return strings.TrimSpace(string(t.kept)) }

// lastLines is short enough for an error.
func (t *tail) lastLines() string {
	lines := strings.Split(t.String(), "\n")
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}
