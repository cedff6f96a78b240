package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"rke/hosts"
)

func kindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return ""
}

func serve(t *testing.T, clients tls.ClientAuthType) (string, *tls.Config) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/readyz":
			http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld\n[-]informer-sync failed\nreadyz check failed",
				http.StatusInternalServerError)
		case "/health":
			http.Error(w, "RAFT NO\nLEADER", http.StatusServiceUnavailable)
		case "/private":
			w.WriteHeader(http.StatusUnauthorized)
		case "/stuck":
			<-r.Context().Done()
		}
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.TLS = &tls.Config{ClientAuth: clients}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s.URL, s.Client().Transport.(*http.Transport).TLSClientConfig
}

type brokenConn struct{ net.Conn }

func (brokenConn) Read([]byte) (int, error) { return 0, &hosts.Error{Cause: hosts.TunnelBroken} }

func TestHTTP(t *testing.T) {
	url, trust := serve(t, tls.NoClientCert)
	direct := hosts.Local("").Dial
	failing := func(cause hosts.Cause) Dial {
		return func(context.Context, string, string) (net.Conn, error) { return nil, &hosts.Error{Cause: cause} }
	}
	breaking := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := direct(ctx, network, address)
		return brokenConn{conn}, err
	}
	if err := HTTP(t.Context(), direct, url, trust); err != nil {
		t.Error(err)
	}
	for _, c := range []struct {
		dial  Dial
		path  string
		trust *tls.Config
		want  Kind
		words string
	}{
		{failing(hosts.TunnelBroken), "", trust, TunnelBroken, "tunnel"},
		{breaking, "", trust, TunnelBroken, "tunnel"},
		{failing(hosts.TargetClosed), "", trust, PortClosed, "port is closed"},
		{direct, "", nil, TLSFailed, "unknown authority"},
		{direct, "/readyz?verbose", trust, Unready, "failing checks: etcd, informer-sync"},
		{direct, "/health", trust, Unready, "HTTP 503 RAFT NO LEADER"},
		{direct, "/private", trust, Denied, "401"},
	} {
		err := HTTP(t.Context(), c.dial, url+c.path, c.trust)
		if kindOf(err) != c.want || !strings.Contains(err.Error(), c.words) {
			t.Errorf("got %v, want %q and %q", err, c.want, c.words)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := HTTP(ctx, direct, url+"/stuck", trust); kindOf(err) != NoAnswer {
		t.Errorf("a stuck server gave %v", err)
	}
}

func TestRejectedClientCertificateIsATLSFailure(t *testing.T) {
	url, trust := serve(t, tls.RequireAnyClientCert)
	if err := HTTP(t.Context(), hosts.Local("").Dial, url, trust); kindOf(err) != TLSFailed {
		t.Error(err)
	}
}
