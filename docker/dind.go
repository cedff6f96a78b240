package docker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
)

const (
	dindOwnerLabel = "io.rke.dind"
	dindNodeLabel  = "io.rke.dind.node"
	dindSocket     = "/var/run/docker.sock"
)

// Dind is a Docker-in-Docker container that stands for a host.
type Dind struct {
	Name    string
	Node    string // its host name
	Owner   string // says which cluster made it
	Address string // empty unless it runs
}

// DindOptions are the settings of a new Dind.
type DindOptions struct {
	Image         string
	StorageDriver string // if empty, Docker chooses
	DNSServer     string // if empty, this machine's
}

// Dinds lists the containers that CreateDind made.
func (e *Engine) Dinds(ctx context.Context) ([]Dind, error) {
	listed, err := e.list(ctx, filters.Arg("label", dindOwnerLabel))
	if err != nil {
		return nil, err
	}
	var dinds []Dind
	for _, summary := range listed {
		d := Dind{Name: nameOf(summary), Node: summary.Labels[dindNodeLabel], Owner: summary.Labels[dindOwnerLabel]}
		if settings := summary.NetworkSettings; settings != nil && settings.Networks[network.NetworkBridge] != nil {
			d.Address = settings.Networks[network.NetworkBridge].IPAddress
		}
		dinds = append(dinds, d)
	}
	return dinds, nil
}

// CreateDind makes a container whose Docker uses the same mirrors and insecure registries as this one.
func (e *Engine) CreateDind(ctx context.Context, d Dind, o DindOptions) error {
	outer, err := e.Info(ctx)
	if err != nil {
		return err
	}
	// Given options alone, the image's entrypoint would also serve Docker on a TCP port.
	daemon := []string{"dockerd", "--host=unix://" + dindSocket}
	if o.StorageDriver != "" {
		daemon = append(daemon, "--storage-driver="+o.StorageDriver)
	}
	for _, mirror := range outer.Mirrors {
		daemon = append(daemon, "--registry-mirror="+mirror)
	}
	for _, registry := range outer.InsecureRegistries {
		daemon = append(daemon, "--insecure-registry="+registry)
	}
	config := &container.Config{
		Image: o.Image, Cmd: daemon, Hostname: d.Node,
		Labels: map[string]string{dindOwnerLabel: d.Owner, dindNodeLabel: d.Node},
	}
	host := &container.HostConfig{
		// On any other network its name server would be a loopback address, which pods cannot reach.
		NetworkMode: network.NetworkBridge,
		Privileged:  true, UsernsMode: "host", CgroupnsMode: container.CgroupnsModePrivate,
		Binds:  []string{"/lib/modules:/lib/modules:ro"},
		Tmpfs:  map[string]string{"/run": "exec,dev,suid,mode=755"},
		Mounts: []mount.Mount{{Type: mount.TypeVolume, Target: "/var/lib"}}, // pods' storage cannot lie on an overlay
	}
	if o.DNSServer != "" {
		host.DNS = []string{o.DNSServer}
	}
	if _, err := e.pullAndCreate(ctx, config, host, d.Name); err != nil {
		return fmt.Errorf("creating container %s: %w", d.Name, err)
	}
	return nil
}

// DindReady returns nil once the Docker in a Dind answers. If it never will, ended is true.
func (e *Engine) DindReady(ctx context.Context, name string) (ended bool, err error) {
	if _, err = e.Exec(ctx, name, "docker", "--host=unix://"+dindSocket, "version"); err == nil {
		return false, nil
	}
	instance, exists, inspectErr := e.Inspect(ctx, name)
	if inspectErr != nil || exists && instance.Running {
		return false, cmp.Or(inspectErr, err)
	}
	log, logErr := e.Logs(ctx, name, 3)
	if logErr != nil {
		return true, logErr
	}
	lines := slices.Collect(strings.Lines(strings.TrimSpace(log)))
	return true, fmt.Errorf("container %s ended with status %d. Its log ends:\n    %s",
		name, instance.ExitCode, strings.Join(lines, "    "))
}

// RemoveDind kills a container and deletes it with its volumes. An absent one is fine.
func (e *Engine) RemoveDind(ctx context.Context, name string) error { return e.forceRemove(ctx, name) }
