package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const containerKind = "container"

func (s *server) CreateContainer(
	ctx context.Context, req *cri.CreateContainerRequest,
) (*cri.CreateContainerResponse, error) {
	c, pod := req.Config, req.SandboxConfig
	config := object{"Image": c.Image.Image, "Entrypoint": c.Command, "Cmd": c.Args, "WorkingDir": c.WorkingDir}
	var env []string
	for _, variable := range c.Envs {
		env = append(env, fmt.Sprintf("%s=%s", variable.Key, variable.Value))
	}
	config["Env"], config["HostConfig"] = env, hostConfig(req)
	if user := c.GetLinux().GetSecurityContext().GetRunAsUser(); user != nil {
		config["User"] = strconv.FormatInt(user.Value, 10)
	}
	id, err := s.docker.create(ctx, containerKind, record{
		Pod: pod.Metadata, Container: c.Metadata, Labels: c.Labels, Annotations: c.Annotations,
		Sandbox: req.PodSandboxId, LogPath: filepath.Join(pod.LogDirectory, c.LogPath),
		Image: c.Image.UserSpecifiedImage,
	}, config)
	return &cri.CreateContainerResponse{ContainerId: id}, err
}

func hostConfig(req *cri.CreateContainerRequest) object {
	propagation := map[cri.MountPropagation]string{
		cri.MountPropagation_PROPAGATION_HOST_TO_CONTAINER: ",rslave",
		cri.MountPropagation_PROPAGATION_BIDIRECTIONAL:     ",rshared",
	}
	var binds []string
	for _, mount := range req.Config.Mounts {
		mode := "rw"
		if mount.Readonly {
			mode = "ro"
		}
		binds = append(binds, mount.HostPath+":"+mount.ContainerPath+":"+mode+propagation[mount.Propagation])
	}
	security, sandbox := req.Config.GetLinux().GetSecurityContext(), "container:"+req.PodSandboxId
	host := object{
		"Binds": binds, "NetworkMode": sandbox, "IpcMode": sandbox,
		"CgroupParent": req.SandboxConfig.GetLinux().GetCgroupParent(),
		"Privileged":   security.GetPrivileged(), "ReadonlyRootfs": security.GetReadonlyRootfs(),
		"CapAdd":  security.GetCapabilities().GetAddCapabilities(),
		"CapDrop": security.GetCapabilities().GetDropCapabilities(),
	}
	if security.GetNamespaceOptions().GetPid() == cri.NamespaceMode_NODE {
		host["PidMode"] = "host"
	}
	return host
}

// StartContainer also links Docker's log to where the kubelet reads it.
func (s *server) StartContainer(
	ctx context.Context, req *cri.StartContainerRequest,
) (*cri.StartContainerResponse, error) {
	c, err := s.docker.start(ctx, req.ContainerId)
	if err == nil {
		err = os.RemoveAll(c.record.LogPath)
	}
	if err == nil {
		err = os.Symlink(c.LogPath, c.record.LogPath)
	}
	return &cri.StartContainerResponse{}, err
}

func (s *server) StopContainer(ctx context.Context, req *cri.StopContainerRequest) (*cri.StopContainerResponse, error) {
	return &cri.StopContainerResponse{}, s.docker.stop(ctx, req.ContainerId, req.Timeout)
}

func (s *server) RemoveContainer(
	ctx context.Context, req *cri.RemoveContainerRequest,
) (*cri.RemoveContainerResponse, error) {
	return &cri.RemoveContainerResponse{}, s.docker.remove(ctx, req.ContainerId)
}

func (s *server) ContainerStatus(
	ctx context.Context, req *cri.ContainerStatusRequest,
) (*cri.ContainerStatusResponse, error) {
	c, err := s.docker.inspect(ctx, req.ContainerId)
	if err != nil {
		return nil, err
	}
	r := c.record
	return &cri.ContainerStatusResponse{Status: &cri.ContainerStatus{
		Id: c.ID, Metadata: r.Container, State: containerState(c.State.Status), ExitCode: c.State.ExitCode,
		CreatedAt: r.Created, StartedAt: nanos(c.State.StartedAt), FinishedAt: nanos(c.State.FinishedAt),
		Image: &cri.ImageSpec{Image: r.Image}, ImageRef: c.Image, Labels: r.Labels, Annotations: r.Annotations,
		LogPath: r.LogPath,
	}}, nil
}

func (s *server) ListContainers(
	ctx context.Context, req *cri.ListContainersRequest,
) (*cri.ListContainersResponse, error) {
	filter, reply := req.GetFilter(), &cri.ListContainersResponse{}
	found, err := s.docker.list(ctx, containerKind, filter.GetId(), filter.GetLabelSelector())
	for _, c := range found {
		r, state := c.record, containerState(c.State)
		inState := filter.GetState() == nil || filter.State.State == state
		if inState && (filter.GetPodSandboxId() == "" || filter.PodSandboxId == r.Sandbox) {
			reply.Containers = append(reply.Containers, &cri.Container{
				Id: c.ID, PodSandboxId: r.Sandbox, Metadata: r.Container, State: state, CreatedAt: r.Created,
				Image: &cri.ImageSpec{Image: r.Image}, ImageRef: c.ImageID, Labels: r.Labels,
				Annotations: r.Annotations,
			})
		}
	}
	return reply, err
}

// ExecSync serves probes and hooks. With a terminal, Docker sends the output as one plain stream.
func (s *server) ExecSync(ctx context.Context, req *cri.ExecSyncRequest) (*cri.ExecSyncResponse, error) {
	var exec struct {
		ID       string
		ExitCode int32
	}
	var output []byte
	command := object{"Cmd": req.Cmd, "Tty": true, "AttachStdout": true, "AttachStderr": true}
	err := s.docker.call(ctx, "POST /containers/"+req.ContainerId+"/exec", command, &exec)
	if err == nil {
		err = s.docker.call(ctx, "POST /exec/"+exec.ID+"/start", object{"Tty": true}, &output)
	}
	if err == nil {
		err = s.docker.call(ctx, "GET /exec/"+exec.ID+"/json", nil, &exec)
	}
	return &cri.ExecSyncResponse{Stdout: output, ExitCode: exec.ExitCode}, err
}

func containerState(docker string) cri.ContainerState {
	switch docker {
	case "created":
		return cri.ContainerState_CONTAINER_CREATED
	case "running":
		return cri.ContainerState_CONTAINER_RUNNING
	}
	return cri.ContainerState_CONTAINER_EXITED
}

func nanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}
