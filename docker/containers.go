package docker

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

const (
	nextPrefix     = "rke-next-" // a replacement that waits for its name
	rke1OldPrefix  = "old-"
	pollPause      = 100 * time.Millisecond
	removalTimeout = time.Minute
)

// Replace makes spec the running container of its name, in place of the one that was observed, if
// any. That is touched only once the new one exists. A call that was cut short can be repeated.
func (e *Engine) Replace(ctx context.Context, spec machine.Container, observedID string) error {
	next, old := nextPrefix+spec.Name, rke1OldPrefix+spec.Name
	listed, err := e.list(ctx, filters.Arg("name", spec.Name+"$"))
	if err != nil {
		return err
	}
	unobserved := func(c container.Summary) bool { return nameOf(c) == spec.Name && c.ID != observedID }
	if slices.ContainsFunc(listed, unobserved) {
		return fmt.Errorf("someone else has just made container %s, so it was left alone", spec.Name)
	}
	var outgoing []string
	for _, summary := range listed {
		switch name := nameOf(summary); {
		case name == next:
			if err := e.forceRemove(ctx, summary.ID); err != nil {
				return err
			}
		case name == spec.Name, name == old && isOurs(summary):
			outgoing = append(outgoing, summary.ID)
		}
	}
	if len(outgoing) == 0 {
		next = spec.Name
	}
	id, err := e.createComponent(ctx, spec, next)
	if err != nil {
		return fmt.Errorf("creating container %s: %w", spec.Name, err)
	}
	for _, old := range outgoing {
		if err := e.RemoveComponent(ctx, spec.Name, old); err != nil {
			return err
		}
	}
	if next != spec.Name {
		if err := e.api.ContainerRename(ctx, id, spec.Name); err != nil {
			return fmt.Errorf("naming container %s: %w", spec.Name, err)
		}
	}
	if err := e.api.ContainerStart(ctx, id, container.StartOptions{}); err != nil {
		return fmt.Errorf("starting container %s: %w", spec.Name, err)
	}
	return nil
}

// isOurs tells a container of rke or RKE1 from someone else's of the same name.
func isOurs(summary container.Summary) bool {
	for _, mount := range summary.Mounts {
		if mount.Destination == machine.ConfigDir {
			return true
		}
	}
	return summary.Labels[machine.NameLabel] != "" || summary.Labels[machine.SpecLabel] != ""
}

func (e *Engine) createComponent(ctx context.Context, spec machine.Container, name string) (string, error) {
	config, host := dockerConfig(spec)
	var err error
	if host.LogConfig, err = e.componentLogConfig(ctx, spec.Image); err != nil {
		return "", err
	}
	created, err := e.api.ContainerCreate(ctx, config, host, nil, nil, name)
	return created.ID, err
}

func dockerConfig(spec machine.Container) (*container.Config, *container.HostConfig) {
	config := &container.Config{
		Image:      spec.Image,
		Entrypoint: spec.Entrypoint,
		Cmd:        spec.Args,
		Env:        spec.Env,
		Labels:     spec.Labels,
		User:       spec.User,
	}
	if spec.StopTimeout > 0 {
		config.StopTimeout = new(int(math.Ceil(spec.StopTimeout.Seconds())))
	}
	host := &container.HostConfig{
		NetworkMode: "host",
		UsernsMode:  "host", // a daemon that remaps users allows the host's network only with this
		Binds:       spec.Binds,
		SecurityOpt: spec.SecurityOpts,
		CapAdd:      spec.Capabilities,
		Privileged:  spec.Privileged,

		ReadonlyRootfs: spec.ReadOnly,
	}
	if spec.Privileged {
		host.PidMode, host.UTSMode, host.CgroupnsMode = "host", "host", container.CgroupnsModeHost
	}
	if !spec.RunOnce {
		host.RestartPolicy.Name = container.RestartPolicyAlways
	}
	return config, host
}

// componentLogConfig caps logs only where Docker would let them fill the disk. Docker shows its
// default log options nowhere but in a container that it has created.
func (e *Engine) componentLogConfig(ctx context.Context, image string) (container.LogConfig, error) {
	e.logMutex.Lock()
	defer e.logMutex.Unlock()
	if e.logConfig != nil {
		return *e.logConfig, nil
	}
	config, host := dockerConfig(machine.Container{
		Image: image, Entrypoint: []string{"never-started"}, RunOnce: true,
		Labels: map[string]string{machine.HelperLabel: "log-defaults"},
	})
	created, err := e.api.ContainerCreate(ctx, config, host, nil, nil, helperName("log-defaults"))
	if err != nil {
		return container.LogConfig{}, err
	}
	defer e.cleanUp(ctx, created.ID)
	seen, err := e.api.ContainerInspect(ctx, created.ID)
	if err != nil {
		return container.LogConfig{}, err
	}
	e.logConfig = &container.LogConfig{}
	if defaults := seen.HostConfig.LogConfig; defaults.Type == "json-file" && len(defaults.Config) == 0 {
		e.logConfig.Type, e.logConfig.Config = defaults.Type, map[string]string{"max-size": "50m", "max-file": "3"}
	}
	return *e.logConfig, nil
}

// Start starts a container. One that runs already is fine.
func (e *Engine) Start(ctx context.Context, name string) error {
	if err := e.api.ContainerStart(ctx, name, container.StartOptions{}); err != nil {
		return fmt.Errorf("starting container %s: %w", name, err)
	}
	return nil
}

// Stop stops a container within its own stop timeout. An absent one is fine, and so is the empty
// ID of one that was not seen. Name a component by its ID: by now its name may be another's.
func (e *Engine) Stop(ctx context.Context, name string) error {
	return e.stop(ctx, name, container.StopOptions{})
}

// StopSoon is Stop with a second's grace.
func (e *Engine) StopSoon(ctx context.Context, name string) error {
	return e.stop(ctx, name, container.StopOptions{Timeout: new(1)})
}

func (e *Engine) stop(ctx context.Context, name string, options container.StopOptions) error {
	if name == "" {
		return nil
	}
	if err := e.api.ContainerStop(ctx, name, options); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("stopping container %s: %w", name, err)
	}
	return nil
}

// Remove stops a container and deletes it with its anonymous volumes. An absent one is fine.
func (e *Engine) Remove(ctx context.Context, name string) error {
	if err := e.Stop(ctx, name); err != nil || name == "" {
		return err
	}
	return e.forceRemove(ctx, name)
}

// forceRemove kills and deletes a container, and returns once its name is free.
func (e *Engine) forceRemove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, removalTimeout)
	defer cancel()
	return retry.Until(ctx, pollPause, func() error {
		err := e.api.ContainerRemove(ctx, name, container.RemoveOptions{Force: true, RemoveVolumes: true})
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		}
		err = fmt.Errorf("removing container %s: %w", name, err)
		if errdefs.IsConflict(err) { // Docker is removing it already
			return err
		}
		return retry.Fatal(err)
	})
}

// cleanUp removes a short-lived container even after ctx has ended. If that fails, the container
// ends by itself or removeStrayHelpers finds it.
func (e *Engine) cleanUp(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = e.forceRemove(ctx, id)
}
