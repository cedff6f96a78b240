package docker

import (
	"context"
	"net"
	"sync"
	"time"
)

// spareLifetime is short, since a request on a connection that died unused is not sent again.
const spareLifetime = 3 * time.Second

// spares are connections opened ahead of their requests, each of which would wait a round trip for one.
type spares chan net.Conn

// open adds as many as there is room for. One that fails is left to the request that needs it.
func (s spares) open(ctx context.Context, dial func(context.Context) (net.Conn, error)) (wait func()) {
	var opening sync.WaitGroup
	for range cap(s) - len(s) {
		opening.Go(func() {
			if conn, err := dial(ctx); err == nil {
				s <- conn
			}
		})
	}
	return opening.Wait
}

// take returns nil if none is left.
func (s spares) take() net.Conn {
	select {
	case conn := <-s:
		return conn
	default:
		return nil
	}
}

func (s spares) close() {
	for conn := s.take(); conn != nil; conn = s.take() {
		_ = conn.Close()
	}
}
