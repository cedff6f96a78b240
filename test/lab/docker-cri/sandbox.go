package main

import (
	"context"
	"os"
	"strings"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const sandboxKind = "podsandbox"

func (s *server) RunPodSandbox(ctx context.Context, req *cri.RunPodSandboxRequest) (*cri.RunPodSandboxResponse, error) {
	if _, err := s.PullImage(ctx, &cri.PullImageRequest{Image: &cri.ImageSpec{Image: s.pause}}); err != nil {
		return nil, err
	}
	pod := req.Config
	r := record{
		Pod: pod.Metadata, Labels: pod.Labels, Annotations: pod.Annotations, Ports: pod.PortMappings,
		Namespaces: pod.GetLinux().GetSecurityContext().GetNamespaceOptions(),
	}
	host := object{"NetworkMode": "none", "IpcMode": "shareable", "CgroupParent": pod.GetLinux().GetCgroupParent()}
	if r.onHostNetwork() {
		host["NetworkMode"] = "host"
	}
	config := object{"Image": s.pause, "Hostname": pod.Hostname, "HostConfig": host}
	id, err := s.docker.create(ctx, sandboxKind, r, config)
	if err != nil {
		return nil, err
	}
	sandbox, err := s.docker.start(ctx, id)
	if err == nil {
		err = os.WriteFile(sandbox.ResolvConfPath, []byte(resolvConf(pod.DnsConfig)), 0o644)
	}
	if err == nil && !r.onHostNetwork() {
		err = connect(ctx, sandbox)
	}
	return &cri.RunPodSandboxResponse{PodSandboxId: id}, err
}

func (r record) onHostNetwork() bool { return r.Namespaces.GetNetwork() == cri.NamespaceMode_NODE }

func resolvConf(dns *cri.DNSConfig) string {
	var lines []string
	for _, address := range dns.GetServers() {
		lines = append(lines, "nameserver "+address)
	}
	lines = append(lines, "search "+strings.Join(dns.GetSearches(), " "),
		"options "+strings.Join(dns.GetOptions(), " "))
	return strings.Join(lines, "\n") + "\n"
}

func (s *server) StopPodSandbox(
	ctx context.Context, req *cri.StopPodSandboxRequest,
) (*cri.StopPodSandboxResponse, error) {
	sandbox, err := s.docker.inspect(ctx, req.PodSandboxId)
	if err == nil {
		err = disconnect(ctx, sandbox)
	}
	if err == nil {
		err = s.docker.stop(ctx, sandbox.ID, 2)
	}
	return &cri.StopPodSandboxResponse{}, absentIsFine(err)
}

func (s *server) RemovePodSandbox(
	ctx context.Context, req *cri.RemovePodSandboxRequest,
) (*cri.RemovePodSandboxResponse, error) {
	return &cri.RemovePodSandboxResponse{}, s.docker.remove(ctx, req.PodSandboxId)
}

func (s *server) PodSandboxStatus(
	ctx context.Context, req *cri.PodSandboxStatusRequest,
) (*cri.PodSandboxStatusResponse, error) {
	sandbox, err := s.docker.inspect(ctx, req.PodSandboxId)
	if err != nil {
		return nil, err
	}
	r := sandbox.record
	address, err := addressOf(sandbox)
	return &cri.PodSandboxStatusResponse{Status: &cri.PodSandboxStatus{
		Id: sandbox.ID, Metadata: r.Pod, State: sandboxState(sandbox.State.Status), CreatedAt: r.Created,
		Labels: r.Labels, Annotations: r.Annotations, Network: &cri.PodSandboxNetworkStatus{Ip: address},
		Linux: &cri.LinuxPodSandboxStatus{Namespaces: &cri.Namespace{Options: r.Namespaces}},
	}}, err
}

func (s *server) ListPodSandbox(
	ctx context.Context, req *cri.ListPodSandboxRequest,
) (*cri.ListPodSandboxResponse, error) {
	filter, reply := req.GetFilter(), &cri.ListPodSandboxResponse{}
	found, err := s.docker.list(ctx, sandboxKind, filter.GetId(), filter.GetLabelSelector())
	for _, sandbox := range found {
		r, state := sandbox.record, sandboxState(sandbox.State)
		if filter.GetState() == nil || filter.State.State == state {
			reply.Items = append(reply.Items, &cri.PodSandbox{
				Id: sandbox.ID, Metadata: r.Pod, State: state, CreatedAt: r.Created, Labels: r.Labels,
				Annotations: r.Annotations,
			})
		}
	}
	return reply, err
}

func sandboxState(docker string) cri.PodSandboxState {
	if docker == "running" {
		return cri.PodSandboxState_SANDBOX_READY
	}
	return cri.PodSandboxState_SANDBOX_NOTREADY
}
