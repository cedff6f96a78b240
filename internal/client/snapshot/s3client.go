package snapshot

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/net/http/httpproxy"

	"rke/internal/pure/machine"
)

const (
	defaultEndpoint = "s3.amazonaws.com"
	connectTimeout  = 10 * time.Second
	roleTimeout     = 5 * time.Second
	idleTimeout     = time.Minute
	s3Attempts      = 3
)

// BucketOptions say how to reach a bucket. The zero value connects from this machine.
type BucketOptions struct {
	// Dial makes connections from a host. The instance role is then that host's too.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Env may name a proxy for connections made by Dial, in HTTPS_PROXY and its like.
	Env []string
	// RoleTransport carries the requests for the instance role, instead of Dial.
	RoleTransport http.RoundTripper
	// RoleEndpoint replaces the URL of the cloud's metadata service.
	RoleEndpoint string
}

func newS3Client(place machine.S3, options BucketOptions, transport *http.Transport) (*minio.Client, error) {
	endpoint, err := parseEndpoint(place.Endpoint)
	if err != nil {
		return nil, err
	}
	if place.CustomCA != "" {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(place.CustomCA)) {
			return nil, errors.New("the S3 custom CA holds no PEM certificate")
		}
	}
	if (place.AccessKey == "") != (place.SecretKey == "") {
		return nil, errors.New("S3 needs both the access key and the secret key, or neither to use the instance role")
	}
	login := credentials.NewStaticV4(place.AccessKey, place.SecretKey, "")
	if place.AccessKey == "" {
		login = instanceRole(options)
	}
	return minio.New(endpoint.Host, &minio.Options{
		Creds:      login,
		Secure:     endpoint.Scheme == "https",
		Region:     place.Region,
		Transport:  transport,
		MaxRetries: s3Attempts,
	})
}

// parseEndpoint does not repeat the endpoint in its error, since a password may have been put in it.
func parseEndpoint(endpoint string) (*url.URL, error) {
	if endpoint = cmp.Or(endpoint, defaultEndpoint); !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" ||
		strings.Trim(u.Path, "/") != "" || (u.Scheme != "https" && u.Scheme != "http") {
		return nil, errors.New("the S3 endpoint must be host or host:port, optionally after https:// or http://")
	}
	return u, nil
}

func instanceRole(options BucketOptions) *credentials.Credentials {
	transport := options.RoleTransport
	if transport == nil {
		direct := newTransport(options)
		direct.Proxy, direct.DisableKeepAlives = nil, true
		transport = direct
	}
	client := &http.Client{Transport: transport, Timeout: roleTimeout}
	return credentials.New(roleProvider{&credentials.IAM{Client: client, Endpoint: options.RoleEndpoint}})
}

// roleProvider explains a failure to someone who may only have forgotten the keys.
type roleProvider struct{ *credentials.IAM }

func (r roleProvider) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	value, err := r.IAM.RetrieveWithCredContext(cc)
	if err != nil {
		err = fmt.Errorf("no S3 keys are set, and the host's instance role gave none: %w", err)
	}
	return value, err
}

func newTransport(options BucketOptions) *http.Transport {
	transport := &http.Transport{
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: connectTimeout,
		IdleConnTimeout:     idleTimeout / 2,
		DisableCompression:  true,
	}
	dial := options.Dial
	if dial == nil {
		dial, transport.Proxy = new(net.Dialer).DialContext, http.ProxyFromEnvironment
	} else {
		transport.Proxy = proxyIn(options.Env)
	}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return idleTimeoutConn{conn}, nil
	}
	return transport
}

func proxyIn(env []string) func(*http.Request) (*url.URL, error) {
	values := map[string]string{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[strings.ToUpper(name)] = value
	}
	proxies := httpproxy.Config{
		HTTPProxy: values["HTTP_PROXY"], HTTPSProxy: values["HTTPS_PROXY"], NoProxy: values["NO_PROXY"],
	}
	choose := proxies.ProxyFunc()
	return func(r *http.Request) (*url.URL, error) { return choose(r.URL) }
}

// idleTimeoutConn fails when nothing moves either way, so a transfer may be slow but cannot hang.
type idleTimeoutConn struct{ net.Conn }

func (c idleTimeoutConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(idleTimeout)) // a dead connection fails the read itself
	return c.Conn.Read(p)
}

func (c idleTimeoutConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(idleTimeout))
	return c.Conn.Write(p)
}
