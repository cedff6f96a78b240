//go:build linux

package harness

import (
	"context"
	"io"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"
)

// StartRelay makes the host seem far away: it returns an address for Node.Address whose port 22 leads
// to the host's, with this much added to each round trip. It runs until this test ends.
func (h Host) StartRelay(t testing.TB, roundTrip time.Duration) string {
	t.Helper()
	address := "10.77.0." + strconv.Itoa(110+h.Number)
	Run(t, h.lab.Command("ip", "address", "replace", address+"/32", "dev", "br0")).Must(t)
	listener, err := h.lab.Listen(address + ":22")
	NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go h.relay(t.Context(), near, roundTrip)
		}
	}()
	return address
}

func (h Host) relay(ctx context.Context, near net.Conn, roundTrip time.Duration) {
	defer func() { _ = near.Close() }()
	time.Sleep(roundTrip) // TCP's own handshake
	far, err := h.lab.Dial(ctx, "tcp", h.Address()+":22")
	if err != nil {
		return // the client sees its connection close
	}
	defer func() { _ = far.Close() }()
	var directions sync.WaitGroup
	directions.Go(func() { copyLate(far, near, roundTrip/2) })
	directions.Go(func() { copyLate(near, far, roundTrip/2) })
	directions.Wait()
}

// copyLate delays every byte equally, so it adds latency without limiting throughput.
// It closes the destination after the last one.
func copyLate(to io.WriteCloser, from io.Reader, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan chunk, 1024)
	go func() {
		defer close(inFlight)
		for {
			data := make([]byte, 32<<10)
			n, err := from.Read(data)
			inFlight <- chunk{data[:n], time.Now().Add(delay)}
			if err != nil {
				return
			}
		}
	}()
	for c := range inFlight {
		time.Sleep(time.Until(c.due))
		_, _ = to.Write(c.data) // a dead peer ends the other direction, which ends this one
	}
	_ = to.Close()
}
