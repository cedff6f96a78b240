package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

// Exec runs a program in a running container and returns its output. An exit status other than 0 is an error.
func (e *Engine) Exec(ctx context.Context, name string, argv ...string) (string, error) {
	var output tail
	code, err := e.exec(ctx, name, argv, &output)
	return outcome("a command in "+name, &output, code, err)
}

func (e *Engine) exec(ctx context.Context, name string, argv []string, output *tail) (code int, err error) {
	options := container.ExecOptions{Cmd: argv, AttachStdout: true, AttachStderr: true}
	created, err := e.api.ContainerExecCreate(ctx, name, options)
	if err != nil {
		return 0, err
	}
	bound, cancel := bindConnections(ctx)
	defer cancel()
	stream, err := e.api.ContainerExecAttach(bound, created.ID, container.ExecAttachOptions{})
	if err != nil {
		return 0, err
	}
	if _, err := stdcopy.StdCopy(output, output, stream.Reader); err != nil {
		return 0, err
	}
	ctx, stop := context.WithTimeout(ctx, cleanupTimeout)
	defer stop()
	err = retry.Until(ctx, pollPause, func() error {
		state, err := e.api.ContainerExecInspect(ctx, created.ID)
		if err == nil && state.Running {
			return errors.New("its output was cut off")
		}
		code = state.ExitCode
		return err
	})
	return code, err
}

// Run runs a container to its end and returns its output. It displaces an earlier run of the
// same name, and removes itself. An exit status other than 0 is an error.
func (e *Engine) Run(ctx context.Context, spec machine.Container) (string, error) {
	var output tail
	code, err := e.run(ctx, spec, &output)
	return outcome("container "+spec.Name, &output, code, err)
}

func (e *Engine) run(ctx context.Context, spec machine.Container, output *tail) (int, error) {
	if spec.Name != "" {
		if err := e.forceRemove(ctx, spec.Name); err != nil {
			return 0, err
		}
	}
	labels := map[string]string{machine.HelperLabel: "run"}
	maps.Copy(labels, spec.Labels)
	spec.Labels = labels
	config, host := shortLived(spec)
	id, err := e.pullAndCreate(ctx, config, host, spec.Name)
	if err != nil {
		return 0, err
	}
	defer e.cleanUp(ctx, id)
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	exited, failed := e.api.ContainerWait(waiting, id, container.WaitConditionNextExit)
	ended := make(chan error, 1)
	var code int
	go func() {
		select {
		case exit := <-exited:
			code = int(exit.StatusCode)
			ended <- nil
		case err := <-failed:
			ended <- err
		}
	}()
	running, err := e.attachAndStart(ctx, id)
	if err != nil {
		return 0, err
	}
	defer running.close()
	if _, err := stdcopy.StdCopy(output, output, running.output); err != nil {
		return 0, err
	}
	if err := <-ended; err != nil {
		return 0, err
	}
	return code, nil
}

func outcome(what string, output *tail, code int, err error) (string, error) {
	switch {
	case err != nil:
		err = fmt.Errorf("running %s: %w", what, err)
	case code != 0:
		err = fmt.Errorf("%s ended with status %d: %s", what, code, output.lastLines())
	}
	return output.String(), err
}
