package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"

	utilio "k8s.io/utils/io"
)

// HasJoined asks a new member, at the usual peer port, whether it has applied its own announcement, and so all that
// came before. If that arrived inside the leader's snapshot, the member waits 7 s for it in vain, and serves no client.
func (c *Client) HasJoined(ctx context.Context, id uint64) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	host, _, err := net.SplitHostPort(c.address)
	if err != nil || c.tls == nil {
		return false, errors.New("it has no peer port with TLS")
	}
	transport := &http.Transport{DialContext: c.dial, TLSClientConfig: c.tls.Clone(), DisableKeepAlives: true}
	transport.TLSClientConfig.NextProtos = nil
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+net.JoinHostPort(host,
		"2380")+"/members", nil)
	if err != nil {
		return false, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return false, err
	}
	defer func() { _ = response.Body.Close() }()
	type member struct {
		ID         uint64
		ClientURLs []string
	}
	var members []member
	text, err := utilio.ReadAtMost(response.Body, 1<<20)
	if err == nil {
		err = json.Unmarshal(text, &members)
	}
	return slices.ContainsFunc(members, func(m member) bool { return m.ID == id && len(m.ClientURLs) > 0 }), err
}
