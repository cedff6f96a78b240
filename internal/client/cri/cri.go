// Package cri talks to the containerd that runs a host's pods.
package cri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"rke/internal/pure/machine"
)

// Dial makes a connection from the host.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

const (
	readyTimeout  = 5 * time.Second
	parallelPulls = 3
)

func open(dial Dial) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return dial(ctx, "unix", machine.RuntimeSocket)
		}))
}

// Ready returns nil if the runtime can run containers. The pod network may still be missing.
func Ready(ctx context.Context, dial Dial) error {
	conn, err := open(dial)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	reply, err := runtime.NewRuntimeServiceClient(conn).Status(ctx, &runtime.StatusRequest{})
	if err != nil {
		return fmt.Errorf("containerd does not answer at %s: %s", machine.RuntimeSocket, status.Convert(err).Message())
	}
	for _, condition := range reply.GetStatus().GetConditions() {
		if condition.Type != runtime.RuntimeReady {
			continue
		}
		if !condition.Status {
			return fmt.Errorf("containerd is not ready: %s %s", condition.Reason, condition.Message)
		}
		return nil
	}
	return errors.New("containerd does not say whether it is ready")
}

// Pull fetches the images that the runtime lacks. One failure does not stop the others. login may be nil.
func Pull(ctx context.Context, dial Dial, images []string, login func(image string) (user, password string)) error {
	conn, err := open(dial)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	service := runtime.NewImageServiceClient(conn)
	var group errgroup.Group
	group.SetLimit(parallelPulls)
	for _, image := range images {
		request := &runtime.PullImageRequest{Image: &runtime.ImageSpec{Image: image}}
		if login != nil {
			if user, password := login(image); user != "" || password != "" {
				request.Auth = &runtime.AuthConfig{Username: user, Password: password}
			}
		}
		group.Go(func() error {
			have, err := service.ImageStatus(ctx, &runtime.ImageStatusRequest{Image: request.Image})
			if err == nil && have.Image == nil {
				_, err = service.PullImage(ctx, request)
			}
			if err != nil {
				return fmt.Errorf("containerd cannot pull %s: %s", image, status.Convert(err).Message())
			}
			return nil
		})
	}
	return group.Wait()
}

// ImageID is the ID of the image that the runtime would run under this name, or "" if it has none.
func ImageID(ctx context.Context, dial Dial, image string) (string, error) {
	conn, err := open(dial)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	request := &runtime.ImageStatusRequest{Image: &runtime.ImageSpec{Image: image}}
	reply, err := runtime.NewImageServiceClient(conn).ImageStatus(ctx, request)
	if err != nil {
		return "", fmt.Errorf("asking containerd for %s: %s", image, status.Convert(err).Message())
	}
	return reply.GetImage().GetId(), nil
}
