// Package probe asks a component on a host whether it is healthy.
package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	utilio "k8s.io/utils/io"

	"rke/hosts"
)

const (
	timeout    = 3 * time.Second
	maxBody    = 64 << 10
	maxExcerpt = 200
)

// Dial makes a connection from a host.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Kind says how far a request got.
type Kind string

// The kinds of failure, from the nearest to the farthest.
const (
	TunnelBroken Kind = "the SSH tunnel is broken"
	PortClosed   Kind = "the port is closed"
	TLSFailed    Kind = "TLS failed"
	NoAnswer     Kind = "no answer"
	Denied       Kind = "access denied"
	Unready      Kind = "not ready"
)

// Error is a failed health request.
type Error struct {
	URL  string
	Kind Kind
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s: %v", e.URL, e.Kind, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// HTTP makes one GET request, of at most three seconds, and returns nil for a 2xx answer.
func HTTP(ctx context.Context, dial Dial, url string, tlsConfig *tls.Config) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var handshaking atomic.Bool
	trace := &httptrace.ClientTrace{
		TLSHandshakeStart: func() { handshaking.Store(true) },
		TLSHandshakeDone:  func(_ tls.ConnectionState, err error) { handshaking.Store(err != nil) },
	}
	request, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// Dialling here, not in the transport, keeps the dialler's own account of a timeout.
	conn, err := dial(ctx, "tcp", target(request))
	if err != nil {
		return &Error{URL: url, Kind: dialFailure(err), Err: err}
	}
	defer func() { _ = conn.Close() }()
	transport := &http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return &Error{URL: url, Kind: requestFailure(err, handshaking.Load()), Err: err}
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 == 2 {
		return nil
	}
	body, _ := utilio.ReadAtMost(response.Body, maxBody) // the status is the verdict; the body only adds to it
	return unhealthy(url, response, string(body))
}

func target(r *http.Request) string {
	switch {
	case r.URL.Port() != "":
		return r.URL.Host
	case r.URL.Scheme == "https":
		return net.JoinHostPort(r.URL.Hostname(), "443")
	default:
		return net.JoinHostPort(r.URL.Hostname(), "80")
	}
}

func dialFailure(err error) Kind {
	switch cause := hosts.CauseOf(err); {
	case cause == hosts.TargetClosed:
		return PortClosed
	case errors.Is(err, context.Canceled), cause == "" && errors.Is(err, context.DeadlineExceeded):
		return NoAnswer
	case cause == "":
		return PortClosed
	default:
		return TunnelBroken
	}
}

func requestFailure(err error, handshaking bool) Kind {
	switch {
	case hosts.CauseOf(err) != "":
		return TunnelBroken
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return NoAnswer
	case handshaking, strings.Contains(err.Error(), "tls: "): // TLS 1.3 rejects a client only after the handshake
		return TLSFailed
	default:
		return NoAnswer
	}
}

func unhealthy(url string, response *http.Response, body string) error {
	e := &Error{URL: url, Kind: Unready}
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		e.Kind = Denied
	}
	var failing []string // as a ?verbose answer lists them
	for line := range strings.Lines(body) {
		if check, failed := strings.CutPrefix(line, "[-]"); failed {
			name, _, _ := strings.Cut(excerpt(check), " ")
			failing = append(failing, name)
		}
	}
	if len(failing) > 0 {
		e.Err = fmt.Errorf("failing checks: %s", strings.Join(failing, ", "))
	} else {
		e.Err = errors.New(strings.TrimSpace(fmt.Sprintf("HTTP %d %s", response.StatusCode, excerpt(body))))
	}
	return e
}

func excerpt(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.*s", maxExcerpt, strings.Join(words, " "))
}
