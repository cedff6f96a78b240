package cri

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

type fakeRuntime struct {
	runtime.UnimplementedRuntimeServiceServer
	runtime.UnimplementedImageServiceServer
	ready  bool
	mutex  sync.Mutex
	pulled map[string]string // image -> user
}

func (f *fakeRuntime) Status(context.Context, *runtime.StatusRequest) (*runtime.StatusResponse, error) {
	return &runtime.StatusResponse{Status: &runtime.RuntimeStatus{Conditions: []*runtime.RuntimeCondition{
		{Type: runtime.NetworkReady}, {Type: runtime.RuntimeReady, Status: f.ready},
	}}}, nil
}

func (f *fakeRuntime) ImageStatus(
	_ context.Context, request *runtime.ImageStatusRequest,
) (*runtime.ImageStatusResponse, error) {
	if request.Image.Image == "present" {
		return &runtime.ImageStatusResponse{Image: &runtime.Image{Id: "1"}}, nil
	}
	return &runtime.ImageStatusResponse{}, nil
}

func (f *fakeRuntime) PullImage(
	_ context.Context, request *runtime.PullImageRequest,
) (*runtime.PullImageResponse, error) {
	if request.Image.Image == "unknown" {
		return nil, errors.New("not found")
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.pulled[request.Image.Image] = request.GetAuth().GetUsername()
	return &runtime.PullImageResponse{}, nil
}

func serve(t *testing.T, fake *fakeRuntime) Dial {
	listener, server := bufconn.Listen(1<<16), grpc.NewServer()
	runtime.RegisterRuntimeServiceServer(server, fake)
	runtime.RegisterImageServiceServer(server, fake)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return func(ctx context.Context, _, _ string) (net.Conn, error) { return listener.DialContext(ctx) }
}

func TestReadyNeedsNoPodNetwork(t *testing.T) {
	for _, ready := range []bool{true, false} {
		if err := Ready(t.Context(), serve(t, &fakeRuntime{ready: ready})); (err == nil) != ready {
			t.Errorf("a runtime with ready=%v gave %v", ready, err)
		}
	}
}

func TestPullFetchesWhatIsMissing(t *testing.T) {
	fake := &fakeRuntime{pulled: map[string]string{}}
	login := func(string) (string, string) { return "user", "password" }
	err := Pull(t.Context(), serve(t, fake), []string{"unknown", "present", "missing"}, login)
	if err == nil || !strings.Contains(err.Error(), "unknown: not found") {
		t.Errorf("got %v", err)
	}
	if diff := cmp.Diff(map[string]string{"missing": "user"}, fake.pulled); diff != "" {
		t.Errorf("pulled (-want +got):\n%s", diff)
	}
}
