// Package kube reads and changes a cluster through its API, over a connection made from one of its hosts.
package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// client-go logs through a global, and what it logs also comes back as errors.
func init() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) }

// Dial makes a connection from a host.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Client talks to one API server.
type Client struct {
	api       kubernetes.Interface
	config    *rest.Config
	transport *http.Transport
}

// Open prepares a client and connects on first use. It ignores proxy variables and does not throttle itself.
func Open(dial Dial, server string, tlsConfig *tls.Config) (*Client, error) {
	transport := &http.Transport{
		DialContext:           dial,
		TLSClientConfig:       tlsConfig.Clone(),
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: 70 * time.Second, // the server gives up after 60
		ForceAttemptHTTP2:     true,
		HTTP2:                 &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 10 * time.Second},
	}
	config := &rest.Config{
		Host: server, Transport: transport, QPS: -1, UserAgent: "rke", WarningHandler: rest.NoWarnings{},
	}
	typed := rest.CopyConfig(config)
	typed.ContentType = runtime.ContentTypeProtobuf
	typed.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	api, err := kubernetes.NewForConfig(typed)
	if err != nil {
		return nil, fmt.Errorf("API server %s: %w", server, err)
	}
	return &Client{api: api, config: config, transport: transport}, nil
}

// REST returns settings for other clients, which share this one's connection.
func (c *Client) REST() *rest.Config { return rest.CopyConfig(c.config) }

// Close drops the idle connections.
func (c *Client) Close() error {
	c.transport.CloseIdleConnections()
	return nil
}

const pageSize = 250

// eachPage visits a list page by page, so that memory does not grow with the cluster.
func eachPage[L metav1.ListInterface](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error),
	options metav1.ListOptions, visit func(L) error,
) error {
	if options.Limit == 0 {
		options.Limit = pageSize
	}
	for {
		page, err := list(ctx, options)
		if token := resumeToken(err); token != "" && token != options.Continue {
			options.Continue = token
			continue
		}
		if err != nil {
			return err
		}
		if err := visit(page); err != nil {
			return err
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}

// resumeToken is where a list can carry on after etcd has compacted the revision that it began at.
func resumeToken(err error) string {
	var status apierrors.APIStatus
	if apierrors.IsResourceExpired(err) && errors.As(err, &status) {
		return status.Status().Continue
	}
	return ""
}

func nameOf(object metav1.Object) string {
	if object.GetNamespace() == "" {
		return object.GetName()
	}
	return object.GetNamespace() + "/" + object.GetName()
}
