package docker

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
)

func TestSparesServeTheFirstRequests(t *testing.T) {
	const requests = 4
	var arrived sync.WaitGroup
	arrived.Add(requests)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/_ping" {
			arrived.Done()
			arrived.Wait() // so that each needs a connection of its own
			_, _ = w.Write([]byte("[]"))
		}
	}))
	defer server.Close()
	var dials atomic.Int32
	dial := func(ctx context.Context) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	engine, err := Connect(t.Context(), dial, Options{Spares: requests})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = engine.Close() }()
	ahead := dials.Load()
	var asking sync.WaitGroup
	for range requests {
		asking.Go(func() {
			if _, err := engine.Images(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	if asking.Wait(); dials.Load() != ahead {
		t.Errorf("%d requests waited for a connection, though %d were open", dials.Load()-ahead, ahead)
	}
}
