package hosts

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/crypto/ssh"
)

// ExitError is a command's status other than 0.
type ExitError struct{ Status int }

func (e *ExitError) Error() string { return fmt.Sprintf("it ended with status %d", e.Status) }

// Run has the login's shell run a command, with no input and no terminal. output gets both its streams, and must be
// safe for concurrent use. When ctx ends the command is left to run: a package manager must not be cut short.
func (h *Host) Run(ctx context.Context, command string, output io.Writer) error {
	if h.link == nil {
		return errors.New("a command can be run only over SSH")
	}
	s, err := h.link.session(ctx)
	if err != nil {
		return err
	}
	shell, err := s.NewSession()
	if err != nil {
		return fmt.Errorf("sshd opens no session for %s: %w", s.route.user, err)
	}
	defer func() { _ = shell.Close() }()
	shell.Stdout, shell.Stderr = output, output
	ended := make(chan error, 1)
	go func() { ended <- shell.Run(command) }()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case err = <-ended:
	}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return &ExitError{exit.ExitStatus()}
	}
	if err != nil {
		return fmt.Errorf("the connection ended before it did, so its outcome is unknown: %w", err)
	}
	return nil
}
