package vip

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"rke/pki"
)

const (
	checkEvery   = 250 * time.Millisecond
	checkTimeout = 1500 * time.Millisecond
	// unreadyAfter outlasts an election in etcd, during which no API server is ready and a move would help nobody.
	unreadyAfter = 5 * time.Second
)

// readiness watches the host's own API server.
type readiness struct {
	url    string
	client *http.Client
	// until is when the last good answer stops counting, or nil.
	until atomic.Pointer[time.Time]
}

func newReadiness(s Settings) *readiness {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		config, err := pki.ClientFromFiles(os.ReadFile, s.CAFile, s.CertFile, s.KeyFile)
		if err != nil {
			return nil, err
		}
		return (&tls.Dialer{Config: config}).DialContext(ctx, network, address)
	}
	client := &http.Client{Transport: &http.Transport{DialTLSContext: dial}, Timeout: checkTimeout}
	return &readiness{url: "https://127.0.0.1:6443/readyz", client: client}
}

func (r *readiness) ready(now time.Time) bool {
	until := r.until.Load()
	return until != nil && now.Before(*until)
}

func (r *readiness) watch(ctx context.Context, log func(string, ...any)) {
	pace := time.NewTicker(checkEvery)
	defer pace.Stop()
	for failing := false; ; {
		err := r.check(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log("the API server fails its check: %v", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-pace.C:
		}
	}
}

// check gives no grace to a server that is gone, or is going.
func (r *readiness) check(ctx context.Context) error {
	status, body, err := r.get(ctx)
	switch {
	case err == nil && status == http.StatusOK:
		r.until.Store(new(time.Now().Add(unreadyAfter)))
		return nil
	case errors.Is(err, syscall.ECONNREFUSED), bytes.Contains(body, []byte("[-]shutdown")):
		r.until.Store(nil)
	}
	r.client.CloseIdleConnections() // the login may have been replaced
	return cmp.Or(err, fmt.Errorf("%s answers %d", r.url, status))
}

func (r *readiness) get(ctx context.Context) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)
	if err != nil {
		return 0, nil, err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(io.LimitReader(response.Body, 64<<10))
	return response.StatusCode, body, err
}
