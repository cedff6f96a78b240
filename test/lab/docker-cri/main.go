// Command docker-cri stands in for cri-dockerd on the lab's rebuilt RKE1 hosts. It runs pods as Docker
// containers with the same names and labels, networked by CNI, which is what a takeover has to undo.
// It has no streaming (kubectl exec, attach, port-forward), statistics, resource limits or logins.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"os"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

type server struct {
	cri.UnimplementedRuntimeServiceServer
	cri.UnimplementedImageServiceServer
	docker engine
	pause  string
}

func main() {
	socket := flag.String("socket", "/var/run/cri-dockerd.sock", "where to listen")
	pause := flag.String("pause", "", "the image of pod sandboxes")
	flag.Parse()
	log.Fatal(serve(*socket, &server{docker: newEngine(), pause: *pause}))
}

func serve(socket string, s *server) error {
	if err := errors.Join(os.RemoveAll(socket), os.MkdirAll(resultsDir, 0o700)); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	rpc := grpc.NewServer()
	cri.RegisterRuntimeServiceServer(rpc, s)
	cri.RegisterImageServiceServer(rpc, s)
	return rpc.Serve(listener)
}

func (s *server) Version(ctx context.Context, _ *cri.VersionRequest) (*cri.VersionResponse, error) {
	var docker struct{ Version string }
	err := s.docker.call(ctx, "GET /version", nil, &docker)
	return &cri.VersionResponse{
		Version: "0.1.0", RuntimeName: "docker", RuntimeVersion: docker.Version, RuntimeApiVersion: "v1",
	}, err
}

func (s *server) Status(context.Context, *cri.StatusRequest) (*cri.StatusResponse, error) {
	network := &cri.RuntimeCondition{Type: cri.NetworkReady, Status: true}
	if _, err := loadNetwork(); err != nil {
		network.Status, network.Reason, network.Message = false, "NetworkPluginNotReady", err.Error()
	}
	conditions := []*cri.RuntimeCondition{{Type: cri.RuntimeReady, Status: true}, network}
	return &cri.StatusResponse{Status: &cri.RuntimeStatus{Conditions: conditions}}, nil
}

func (s *server) UpdateRuntimeConfig(
	context.Context, *cri.UpdateRuntimeConfigRequest,
) (*cri.UpdateRuntimeConfigResponse, error) {
	return &cri.UpdateRuntimeConfigResponse{}, nil
}

func (s *server) ListContainerStats(
	context.Context, *cri.ListContainerStatsRequest,
) (*cri.ListContainerStatsResponse, error) {
	return &cri.ListContainerStatsResponse{}, nil
}
