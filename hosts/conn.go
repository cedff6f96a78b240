package hosts

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	pumpBuffer = 16 << 10
	linger     = 2 * time.Second
)

// conn gives an SSH channel deadlines by passing each direction through a net.Pipe,
// and tells a broken tunnel from an orderly end.
type conn struct {
	net.Conn // the channel
	session  *session
	in, out  net.Conn
	flushed  chan struct{}
	closing  sync.Once
}

func newConn(channel net.Conn, s *session) *conn {
	in, fromHost := net.Pipe()
	out, toHost := net.Pipe()
	c := &conn{Conn: channel, session: s, in: in, out: out, flushed: make(chan struct{})}
	// A pump's failure reaches the caller as the closing of its pipe.
	go func() {
		pump(fromHost, channel)
		_ = fromHost.Close()
	}()
	go func() {
		defer close(c.flushed)
		pump(channel, toHost)
		_ = toHost.Close()
		if half, ok := channel.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}()
	return c
}

// pumpBuffers are shared, since a run opens a dozen short channels to each host.
var pumpBuffers = sync.Pool{New: func() any { return new([pumpBuffer]byte) }}

func pump(to io.Writer, from io.Reader) {
	buffer := pumpBuffers.Get().(*[pumpBuffer]byte)
	defer pumpBuffers.Put(buffer)
	_, _ = io.CopyBuffer(to, from, buffer[:])
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	if errors.Is(err, io.ErrClosedPipe) {
		return n, net.ErrClosed
	}
	return n, c.explain(err)
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	return n, c.explain(err)
}

func (c *conn) explain(err error) error {
	if err != nil && c.session.transport.broken.Load() {
		return c.session.brokenError()
	}
	return err
}

// CloseWrite ends the far side's input and leaves its output open.
func (c *conn) CloseWrite() error { return c.out.Close() }

// Close never waits for the network. What was written still goes out, unless the far side has stopped reading.
func (c *conn) Close() error {
	c.closing.Do(func() {
		go func() {
			select {
			case <-c.flushed:
			case <-time.After(linger):
			}
			_ = c.Conn.Close()
		}()
	})
	return errors.Join(c.in.Close(), c.out.Close())
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// A pipe refuses a deadline only once it is closed, when nothing can block on it.
func (c *conn) SetReadDeadline(t time.Time) error  { _ = c.in.SetReadDeadline(t); return nil }
func (c *conn) SetWriteDeadline(t time.Time) error { _ = c.out.SetWriteDeadline(t); return nil }
