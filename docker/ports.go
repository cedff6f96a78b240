package docker

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"rke/internal/machine"
)

// Target is a port of another host.
type Target struct {
	Address string
	Port    machine.Port
}

// Listener holds ports open for Reach.
type Listener struct{ close func() }

// Close frees the ports. It may be called more than once.
func (l *Listener) Close() { l.close() }

func checkPort(port machine.Port) error {
	if port.Number < 1 || port.Number > 65535 {
		return fmt.Errorf("%d is not a port", port.Number)
	}
	return nil
}

// Listen accepts connections on the TCP ports until Close, or until ctx or the connection ends.
// A port that is in use stays with its program, and UDP ports need no listener.
func (e *Engine) Listen(ctx context.Context, ports []machine.Port) (*Listener, error) {
	ready := make(chan struct{})
	s := script{name: "listen", hear: func(key, _ string, _ *bufio.Reader) error {
		if key == "ready" {
			close(ready)
		}
		return nil
	}}
	for _, port := range ports {
		if err := checkPort(port); err != nil {
			return nil, err
		}
		if !port.UDP {
			s.args = append(s.args, strconv.Itoa(port.Number))
		}
	}
	running, err := e.startHelper(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("opening ports: %w", err)
	}
	ended := make(chan error, 1)
	go func() { ended <- s.converse(running) }()
	select {
	case err := <-ended:
		if err == nil {
			err = io.ErrUnexpectedEOF
		}
		return nil, fmt.Errorf("opening ports: %w", err)
	case <-ready:
		return &Listener{close: sync.OnceFunc(func() {
			running.close()
			e.abandon(ctx, running.id)
		})}, nil
	}
}

// Reach returns the targets that this host cannot reach, taking about 2 s for each 256 at most.
//
// A UDP port counts as reached when its host answers that nothing listens there. So ask only about
// UDP ports that are not in use, and take a blocked one as a hint: a network may drop just the answer.
func (e *Engine) Reach(ctx context.Context, targets []Target) (blocked []Target, err error) {
	if len(targets) == 0 {
		return nil, nil
	}
	reached := map[string]bool{}
	s := script{name: "reach", hear: func(_, index string, _ *bufio.Reader) error {
		reached[index] = true
		return nil
	}}
	for _, target := range targets {
		if err := checkPort(target.Port); err != nil {
			return nil, err
		}
		if target.Address == "" || strings.HasPrefix(target.Address, "-") {
			return nil, fmt.Errorf("%q is not an address", target.Address)
		}
		protocol := "tcp"
		if target.Port.UDP {
			protocol = "udp"
		}
		s.args = append(s.args, protocol, target.Address, strconv.Itoa(target.Port.Number))
	}
	if err := e.runScript(ctx, "trying ports", s); err != nil {
		return nil, err
	}
	for index, target := range targets {
		if !reached[strconv.Itoa(index)] {
			blocked = append(blocked, target)
		}
	}
	return blocked, nil
}
