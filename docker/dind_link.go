package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
)

// Each relay prints one byte once it knows that its target is there, so that a dial can fail as a dial.
const (
	tcpRelay    = `nc -w 5 "$1" "$2" -e true && echo && exec nc "$1" "$2"`
	socketRelay = `test -S "$1" && echo && exec docker --host="unix://$1" system dial-stdio`
)

// DindLink makes connections from inside a Dind, each through a program that the outer Docker runs there.
// So the container publishes no port.
type DindLink struct {
	engine *Engine
	name   string
}

// DindLink contacts nothing.
func (e *Engine) DindLink(name string) DindLink { return DindLink{e, name} }

// Close has nothing to do: the connections belong to those who dialled them.
func (DindLink) Close() error { return nil }

// DialDocker connects to the Docker in the container.
func (l DindLink) DialDocker(ctx context.Context) (net.Conn, error) {
	return l.Dial(ctx, "unix", dindSocket)
}

// Dial connects to a "tcp" or "unix" address.
func (l DindLink) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	command := []string{"sh", "-c", socketRelay, "relay", address}
	if network != "unix" {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		command = []string{"sh", "-c", tcpRelay, "relay", host, port}
	}
	conn, err := l.relay(ctx, command)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s in container %s: %w", address, l.name, err)
	}
	return conn, nil
}

func (l DindLink) relay(ctx context.Context, command []string) (net.Conn, error) {
	api := l.engine.api
	options := container.ExecOptions{Cmd: command, AttachStdin: true, AttachStdout: true}
	created, err := api.ContainerExecCreate(ctx, l.name, options)
	if err != nil {
		return nil, err
	}
	// The connection outlives ctx, so it must not be bound to it.
	unbound := context.WithValue(ctx, boundKey{}, nil)
	stream, err := api.ContainerExecAttach(unbound, created.ID, container.ExecAttachOptions{})
	if err != nil {
		return nil, err
	}
	conn := newExecConn(stream)
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	greeting := make([]byte, 1)
	_, err = io.ReadFull(conn, greeting)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil || greeting[0] != '\n' {
		_ = conn.Close()
		return nil, errors.New("nothing answers there")
	}
	return conn, nil
}

// execConn writes to a program's input, and reads its output through a pipe, which has deadlines.
type execConn struct {
	net.Conn
	stream types.HijackedResponse
	output net.Conn
}

func newExecConn(stream types.HijackedResponse) *execConn {
	output, feed := net.Pipe()
	go func() {
		_, _ = stdcopy.StdCopy(feed, io.Discard, stream.Reader) // a failure reaches the reader as the end of the stream
		_ = feed.Close()
	}()
	return &execConn{Conn: stream.Conn, stream: stream, output: output}
}

func (c *execConn) Read(p []byte) (int, error) { return c.output.Read(p) }
func (c *execConn) CloseWrite() error          { return c.stream.CloseWrite() }
func (c *execConn) Close() error               { return errors.Join(c.output.Close(), c.Conn.Close()) }

func (c *execConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// A pipe refuses a deadline only once it is closed, when nothing can block on it.
func (c *execConn) SetReadDeadline(t time.Time) error { _ = c.output.SetReadDeadline(t); return nil }
