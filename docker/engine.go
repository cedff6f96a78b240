// Package docker makes one Docker engine run what it should, and reads and changes its
// host through short-lived helper containers.
package docker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"

	"rke/internal/pure/machine"
)

const (
	// newestAPI is the one version that every Docker from 25 on accepts.
	newestAPI = "1.44"
	// A new connection costs an SSH round trip, and a kept one costs memory for each of thousands of hosts.
	idleConnections = 3
	idleTimeout     = 30 * time.Second
	bufferSize      = 1024
	// cleanupTimeout bounds what must be undone after its context has ended.
	cleanupTimeout = 5 * time.Second
)

// Options are the settings of an Engine.
type Options struct {
	HelperImage string // a BusyBox
	// Login, if set, gives the login of an image's registry.
	Login func(image string) (user, password string)
	// Archive, if set, goes before any registry.
	Archive Archive
	// Spares is how many connections to open ahead of the first requests.
	Spares int
}

// Engine is one host's Docker. It is safe for concurrent use.
type Engine struct {
	api           *client.Client
	options       Options
	straysRemoved atomic.Bool

	logMutex  sync.Mutex
	logConfig *container.LogConfig
}

// boundKey marks a context whose end closes the connections made under it. The client
// itself stops watching a context once it has dialled for an attach.
type boundKey struct{}

func bindConnections(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithCancel(context.WithValue(ctx, boundKey{}, true))
}

// Connect reaches Docker through dial and agrees on an API version. It returns dial's error unchanged.
func Connect(ctx context.Context, dial func(context.Context) (net.Conn, error), options Options) (*Engine, error) {
	// The client would replace the reason for a failed dial with a guess of its own.
	conn, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	ready := make(spares, 1+options.Spares)
	ready <- conn
	awaitSpares := ready.open(ctx, dial)
	transport := &http.Transport{
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     idleTimeout,
		ReadBufferSize:      bufferSize,
		WriteBufferSize:     bufferSize,
		DisableCompression:  true,
		DialContext: func(ctx context.Context, _, _ string) (conn net.Conn, err error) {
			if conn = ready.take(); conn == nil {
				conn, err = dial(ctx)
			}
			if err == nil && ctx.Value(boundKey{}) != nil {
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		},
	}
	httpClient := &http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}
	api, err := client.NewClientWithOpts(client.WithHTTPClient(httpClient))
	if err == nil {
		err = negotiateVersion(ctx, api)
	}
	if awaitSpares(); err != nil {
		_ = conn.Close()
		ready.close()
		transport.CloseIdleConnections()
		return nil, fmt.Errorf("no answer from Docker: %w", err)
	}
	if len(ready) > 0 {
		time.AfterFunc(spareLifetime, ready.close)
	}
	return &Engine{api: api, options: options}, nil
}

func negotiateVersion(ctx context.Context, api *client.Client) error {
	ping, err := api.Ping(ctx)
	if err != nil {
		return err
	}
	version := cmp.Or(ping.APIVersion, newestAPI)
	if versions.GreaterThan(version, newestAPI) {
		version = newestAPI
	}
	return client.WithVersion(version)(api)
}

// Close drops the idle connections.
func (e *Engine) Close() error { return e.api.Close() }

// Info returns what Docker says of itself and its host.
func (e *Engine) Info(ctx context.Context) (machine.Engine, error) {
	var (
		info       system.Info
		infoErr    error
		answeredAt time.Time
		asking     sync.WaitGroup
	)
	asking.Go(func() {
		info, infoErr = e.api.Info(ctx)
		answeredAt = time.Now()
	})
	version, err := e.api.ServerVersion(ctx)
	asking.Wait()
	if err := cmp.Or(infoErr, err); err != nil {
		return machine.Engine{}, fmt.Errorf("asking Docker about its host: %w", err)
	}
	engine := describeEngine(info, answeredAt)
	engine.Arch = version.Arch
	for _, component := range version.Components {
		if component.Name == "containerd" {
			engine.ContainerdVersion = component.Version
		}
	}
	return engine, nil
}

func describeEngine(info system.Info, answeredAt time.Time) machine.Engine {
	secured := func(name string) bool {
		return slices.ContainsFunc(info.SecurityOptions, func(option string) bool {
			return strings.HasPrefix(option, "name="+name)
		})
	}
	engine := machine.Engine{
		ID:              info.ID,
		Version:         info.ServerVersion,
		OperatingSystem: info.OperatingSystem,
		OSType:          info.OSType,
		Kernel:          info.KernelVersion,
		RootDir:         info.DockerRootDir,
		DefaultRuntime:  info.DefaultRuntime,
		CgroupDriver:    info.CgroupDriver,
		CgroupV2:        info.CgroupVersion == "2",
		SELinux:         secured("selinux"),
		AppArmor:        secured("apparmor"),
		Rootless:        secured("rootless"),
		MemoryBytes:     info.MemTotal,
		Cores:           info.NCPU,
	}
	if clock, err := time.Parse(time.RFC3339Nano, info.SystemTime); err == nil {
		engine.ClockOffset = clock.Sub(answeredAt)
	}
	if registries := info.RegistryConfig; registries != nil {
		engine.Mirrors = registries.Mirrors
		for name, index := range registries.IndexConfigs {
			if !index.Secure {
				engine.InsecureRegistries = append(engine.InsecureRegistries, name)
			}
		}
		for _, network := range registries.InsecureRegistryCIDRs {
			engine.InsecureRegistries = append(engine.InsecureRegistries, network.String())
		}
		slices.Sort(engine.InsecureRegistries)
	}
	return engine
}

// DropIdle closes the connections that no request is using. Later requests open new ones.
func (e *Engine) DropIdle() { _ = e.api.Close() } // that is all that the client's Close does
