package docker

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"rke/internal/pure/machine"
)

// Target is a port of another host.
type Target struct {
	Address string
	Port    machine.Port
}

// PortTester is a helper that holds ports open and tries those of other hosts. One goroutine may use it.
type PortTester struct {
	input io.Writer
	// rounds gives the indexes that were reached, each time the helper is ready for more.
	rounds chan map[string]bool
	err    error // set before rounds is closed
	close  func()
}

func checkPort(port machine.Port) error {
	if port.Number < 1 || port.Number > 65535 {
		return fmt.Errorf("%d is not a port", port.Number)
	}
	return nil
}

// TestPorts accepts connections on the TCP ports until Close, or until ctx or the connection ends.
// A port that is in use stays with its program.
func (e *Engine) TestPorts(ctx context.Context, listen []machine.Port) (*PortTester, error) {
	t := &PortTester{rounds: make(chan map[string]bool, 1)}
	reached := map[string]bool{}
	s := script{name: "ports", onLine: func(key, index string, _ *bufio.Reader) error {
		if key == "ready" {
			t.rounds <- reached
			reached = map[string]bool{}
		} else {
			reached[index] = true
		}
		return nil
	}}
	for _, port := range listen {
		if err := checkPort(port); err != nil {
			return nil, err
		}
		s.args = append(s.args, strconv.Itoa(port.Number))
	}
	running, err := e.startHelper(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("opening ports: %w", err)
	}
	t.input, t.close = running.input, sync.OnceFunc(func() {
		running.close()
		e.cleanUp(ctx, running.id)
	})
	go func() {
		t.err = cmp.Or(s.communicate(running), errCutShort)
		close(t.rounds)
	}()
	if _, ok := <-t.rounds; !ok {
		t.Close()
		return nil, fmt.Errorf("opening ports: %w", t.err)
	}
	return t, nil
}

// Close frees the ports. It may be called more than once.
func (t *PortTester) Close() { t.close() }

// Reach says of each target whether this host reaches it.
// It takes at most about 2 s for each 256 over TCP and each one over UDP.
//
// A UDP port counts as reached when its host answers that nothing listens there. So ask only about
// UDP ports that are not in use, and take a blocked one as a hint: a network may drop just the answer.
func (t *PortTester) Reach(targets []Target) ([]bool, error) {
	var request strings.Builder
	for index, target := range targets {
		if err := checkPort(target.Port); err != nil {
			return nil, err
		}
		if a := target.Address; a == "" || strings.HasPrefix(a, "-") || strings.ContainsFunc(a, unicode.IsSpace) {
			return nil, fmt.Errorf("%q is not an address", target.Address)
		}
		protocol := "tcp"
		if target.Port.UDP {
			protocol = "udp"
		}
		fmt.Fprintln(&request, index, protocol, target.Address, target.Port.Number)
	}
	if _, err := io.WriteString(t.input, request.String()+"wait\n"); err != nil {
		return nil, fmt.Errorf("trying ports: %w", err)
	}
	indexes, ok := <-t.rounds
	if !ok {
		return nil, fmt.Errorf("trying ports: %w", t.err)
	}
	reached := make([]bool, len(targets))
	for index := range targets {
		reached[index] = indexes[strconv.Itoa(index)]
	}
	return reached, nil
}
