//go:build bench

package bench

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/pkg/stdcopy"

	"rke/docker/dockertest"
	"rke/internal/plan"
	"rke/internal/pure/machine"
)

type hostKey struct{}

// simulatedDocker answers for every host. It runs surveys, and refuses all that would change one.
type simulatedDocker struct {
	// surveys has each created survey by its ID.
	surveys sync.Map
}

type survey struct {
	command []string
	started chan struct{}
}

func newDockerServer() *http.Server {
	d, mux := &simulatedDocker{}, http.NewServeMux()
	mux.HandleFunc("/_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.51") })
	for pattern, answer := range map[string]func(*plan.Host, *http.Request) any{
		"GET /v1.44/info": dockerInfo, "GET /v1.44/version": dockerVersion, "GET /v1.44/images/json": dockerImages,
		"GET /v1.44/containers/json": dockerList, "GET /v1.44/containers/{name}/json": dockerInspect,
		"POST /v1.44/containers/create": d.create, "POST /v1.44/containers/{name}/start": d.start,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			reply := answer(r.Context().Value(hostKey{}).(*plan.Host), r)
			if reply == nil {
				http.Error(w, "a simulated host can only be read", http.StatusForbidden)
				return
			}
			_ = json.NewEncoder(w).Encode(reply)
		})
	}
	mux.HandleFunc("POST /v1.44/containers/{name}/attach", d.attach)
	return &http.Server{Handler: mux, ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, hostKey{}, conn.(hostConn).host.seen)
	}}
}

func dockerInfo(h *plan.Host, _ *http.Request) any {
	e := h.Engine
	return system.Info{
		ID: e.ID, ServerVersion: e.Version, OperatingSystem: e.OperatingSystem, OSType: e.OSType,
		KernelVersion: e.Kernel, DockerRootDir: e.RootDir, DefaultRuntime: e.DefaultRuntime,
		CgroupDriver: e.CgroupDriver, CgroupVersion: "2",
		MemTotal: e.MemoryBytes, SystemTime: time.Now().Format(time.RFC3339Nano),
	}
}

func dockerVersion(h *plan.Host, _ *http.Request) any {
	return types.Version{
		Arch:       h.Engine.Arch,
		Components: []types.ComponentVersion{{Name: "containerd", Version: h.Engine.ContainerdVersion}},
	}
}

func dockerImages(h *plan.Host, _ *http.Request) any {
	var images []image.Summary
	for instance := range maps.Values(h.Instances) {
		images = append(images, image.Summary{RepoTags: []string{instance.Image}})
	}
	return images
}

func dockerList(h *plan.Host, _ *http.Request) any {
	var list []container.Summary
	for name, instance := range h.Instances {
		list = append(list, container.Summary{
			ID: instance.ID, Names: []string{"/" + name}, Image: instance.Image, Labels: instance.Labels,
		})
	}
	return list
}

func dockerInspect(h *plan.Host, r *http.Request) any {
	i, ok := h.Instances[r.PathValue("name")]
	if !ok {
		return nil
	}
	return container.InspectResponse{
		ContainerJSONBase: &container.ContainerJSONBase{
			ID: i.ID, Name: "/" + i.Name, LogPath: i.LogPath,
			State: &container.State{Running: true, StartedAt: i.StartedAt.Format(time.RFC3339Nano)},
			HostConfig: &container.HostConfig{
				Binds: i.Binds, Privileged: i.Privileged, ReadonlyRootfs: i.ReadOnly,
				RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyAlways},
			},
		},
		Config: &container.Config{
			Image: i.Image, Entrypoint: i.Entrypoint, Cmd: i.Args, Env: i.Env, Labels: i.Labels, User: i.User,
		},
	}
}

func (d *simulatedDocker) create(_ *plan.Host, r *http.Request) any {
	var config container.Config
	if err := json.NewDecoder(r.Body).Decode(&config); err != nil || config.Labels[machine.HelperLabel] != "survey" {
		return nil
	}
	id := rand.Text()
	d.surveys.Store(id, survey{slices.Clone(config.Cmd), make(chan struct{})})
	return container.CreateResponse{ID: id}
}

func (d *simulatedDocker) start(_ *plan.Host, r *http.Request) any {
	created, ok := d.surveys.Load(r.PathValue("name"))
	if !ok {
		return nil
	}
	close(created.(survey).started)
	return struct{}{}
}

func (d *simulatedDocker) attach(w http.ResponseWriter, r *http.Request) {
	created, ok := d.surveys.Load(r.PathValue("name"))
	if !ok {
		http.NotFound(w, r)
		return
	}
	defer d.surveys.Delete(r.PathValue("name"))
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	_, _ = io.WriteString(conn, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
	select {
	case <-created.(survey).started:
		disk := r.Context().Value(hostKey{}).(*plan.Host).Disk
		dirs := dockertest.SurveyWALDirs(created.(survey).command)
		_ = dockertest.EncodeSurvey(stdcopy.NewStdWriter(conn, stdcopy.Stdout), dirs, disk)
	case <-r.Context().Done():
	}
}
