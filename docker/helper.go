package docker

import (
	"context"
	"crypto/rand"
	"io"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"rke/internal/pure/machine"
)

const (
	hostMount = "/host"
	// strayAge is how long a helper may stay unstarted before its maker counts as dead.
	strayAge = time.Minute
)

// access is how much of the host a helper gets. All share its network.
type access int

const (
	networkOnly access = iota
	readFiles
	readSystem // also sees the host's processes and their environments
	writeFiles
	everything
)

func token() string { return strings.ToLower(rand.Text()[:10]) }

func helperName(job string) string { return "rke-" + job + "-" + token() }

// shortLived keeps output out of Docker's logs, since it may hold keys.
func shortLived(spec machine.Container) (*container.Config, *container.HostConfig) {
	spec.RunOnce = true
	config, host := dockerConfig(spec)
	config.AttachStdout, config.AttachStderr = true, true
	host.AutoRemove, host.LogConfig.Type = true, "none"
	return config, host
}

func (e *Engine) helperConfig(s script) (*container.Config, *container.HostConfig) {
	config, host := shortLived(machine.Container{
		Image:        e.options.HelperImage,
		Entrypoint:   []string{"sh"},
		Args:         s.shellArgs(hostMount),
		User:         "0:0",
		Labels:       map[string]string{machine.HelperLabel: s.name},
		SecurityOpts: []string{"label=disable"},
		Privileged:   s.access == everything,
	})
	// Its input closes with the connection, so a helper never waits for an rke that has died.
	config.AttachStdin, config.OpenStdin, config.StdinOnce = true, true, true
	// Binding the root makes Docker create no directory. Left to choose, Docker makes the bind
	// rslave where the host allows it.
	switch s.access {
	case readSystem:
		host.PidMode, host.CapAdd = "host", []string{"SYS_PTRACE"}
		host.SecurityOpt = append(host.SecurityOpt, "apparmor=unconfined")
		fallthrough
	case readFiles:
		host.Binds = []string{"/:" + hostMount + ":ro"}
	case writeFiles, everything:
		host.Binds = []string{"/:" + hostMount}
	}
	return config, host
}

func (e *Engine) pullAndCreate(
	ctx context.Context, config *container.Config, host *container.HostConfig, name string,
) (string, error) {
	created, err := e.api.ContainerCreate(ctx, config, host, nil, nil, name)
	if errdefs.IsNotFound(err) {
		if err := e.Pull(ctx, config.Image, nil); err != nil {
			return "", err
		}
		created, err = e.api.ContainerCreate(ctx, config, host, nil, nil, name)
	}
	return created.ID, err
}

// process is an attached container. Its output is in Docker's multiplexed form.
type process struct {
	id     string
	input  io.Writer
	output io.Reader
	close  func()
}

// attachAndStart returns a process whose connection closes when ctx ends.
func (e *Engine) attachAndStart(ctx context.Context, id string) (*process, error) {
	bound, cancel := bindConnections(ctx)
	options := container.AttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true}
	stream, err := e.api.ContainerAttach(bound, id, options)
	if err == nil {
		err = e.api.ContainerStart(ctx, id, container.StartOptions{})
	}
	if err != nil {
		cancel()
		e.cleanUp(ctx, id)
		return nil, err
	}
	return &process{id: id, input: stream.Conn, output: stream.Reader, close: cancel}, nil
}

func (e *Engine) startHelper(ctx context.Context, s script) (*process, error) {
	config, host := e.helperConfig(s)
	id, err := e.pullAndCreate(ctx, config, host, helperName(s.name))
	if err != nil {
		return nil, err
	}
	if s.access >= writeFiles && !e.straysRemoved.Swap(true) {
		if err := e.removeStrayHelpers(ctx); err != nil {
			e.cleanUp(ctx, id)
			return nil, err
		}
	}
	return e.attachAndStart(ctx, id)
}

// removeStrayHelpers removes the helpers that a killed rke created and never started. The newest helper,
// which the caller has just created, tells the host's time.
func (e *Engine) removeStrayHelpers(ctx context.Context) error {
	unstarted, err := e.list(ctx,
		filters.Arg("label", machine.HelperLabel), filters.Arg("status", container.StateCreated))
	if err != nil {
		return err
	}
	var now int64
	for _, helper := range unstarted {
		now = max(now, helper.Created)
	}
	for _, helper := range unstarted {
		if time.Duration(now-helper.Created)*time.Second > strayAge {
			if err := e.forceRemove(ctx, helper.ID); err != nil {
				return err
			}
		}
	}
	return nil
}
