package etcd

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"go.etcd.io/etcd/api/v3/version"
)

// ClusterVersion is the version that the members have agreed to speak, which follows the oldest of them after a while.
// Only the HTTP API tells it.
func (c *Client) ClusterVersion(ctx context.Context) (string, error) {
	const doing = "asking for the cluster's version"
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	scheme, transport := "http", &http.Transport{DialContext: c.dial, DisableKeepAlives: true}
	if c.tls != nil {
		scheme, transport.TLSClientConfig = "https", c.tls.Clone()
		transport.TLSClientConfig.NextProtos = nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://"+c.address+"/version", nil)
	if err != nil {
		return "", c.wrapError(doing, err)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", c.wrapError(doing, err)
	}
	defer func() { _ = response.Body.Close() }()
	var versions version.Versions
	err = json.NewDecoder(io.LimitReader(response.Body, 1<<10)).Decode(&versions)
	return versions.Cluster, c.wrapError(doing, err)
}
