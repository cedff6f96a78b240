package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

const (
	holderLabel = "io.rke.lock-holder"
	heartbeat   = 2 * time.Second
	// The holder gives up on a silent host before the host gives up on the holder.
	holderTimeout = 11 * time.Second
	hostTimeout   = holderTimeout + heartbeat
	// startGrace is how long another run may take from creating the lock to starting it.
	startGrace  = 4 * time.Second
	lockTimeout = 30 * time.Second
)

// LockedError says that another run holds the host.
type LockedError struct {
	Holder string
	Since  time.Time // by the host's clock
}

func (e *LockedError) Error() string {
	return fmt.Sprintf("locked by %s since %s", e.Holder, e.Since.UTC().Format(time.RFC3339))
}

// Lock is a container with a fixed name, which lives as long as it gets its holder's heartbeats.
type Lock struct {
	lost    chan struct{}
	release func()

	mutex    sync.Mutex
	lastEcho time.Time // when the host last echoed a heartbeat
}

// Fresh reports whether the host has been heard from too lately to have let go. It asks the wall
// clock too, since the monotonic one stands still while a laptop sleeps.
func (l *Lock) Fresh() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return max(time.Since(l.lastEcho), time.Since(l.lastEcho.Round(0))) < holderTimeout
}

// recordEcho notes an echo. One that waited out a suspension in a buffer revives nothing.
func (l *Lock) recordEcho() error {
	if !l.Fresh() {
		return errors.New("the lock has lapsed")
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.lastEcho = time.Now()
	return nil
}

// Lost is closed once the lock may be someone else's. Release does not close it.
func (l *Lock) Lost() <-chan struct{} { return l.lost }

// Release frees the host. It may be called more than once.
func (l *Lock) Release() { l.release() }

// Lock takes the host, or returns a *LockedError. ctx bounds the taking only.
func (e *Engine) Lock(ctx context.Context, holder string) (*Lock, error) {
	id, err := e.createLock(ctx, holder)
	if err != nil {
		return nil, err
	}
	held, drop := context.WithCancel(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, drop)
	running, err := e.attachAndStart(held, id)
	detach()
	if err != nil {
		drop()
		return nil, fmt.Errorf("starting the lock: %w", err)
	}
	released := make(chan struct{})
	lock := &Lock{lost: make(chan struct{}), lastEcho: time.Now(), release: sync.OnceFunc(func() {
		close(released)
		drop()
		e.cleanUp(ctx, id)
	})}
	go sendHeartbeats(held, running.input)
	go func() {
		silence := time.AfterFunc(holderTimeout, drop)
		_, _ = stdcopy.StdCopy(watchdog{lock, silence}, io.Discard, running.output) // however it ends, the lock is gone
		silence.Stop()
		drop()
		select {
		case <-released:
		default:
			close(lock.lost)
		}
	}()
	return lock, nil
}

func sendHeartbeats(ctx context.Context, input io.Writer) {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		if _, err := io.WriteString(input, "\n"); err != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// watchdog puts its timer back whenever the host echoes a heartbeat.
type watchdog struct {
	lock  *Lock
	timer *time.Timer
}

func (w watchdog) Write(p []byte) (int, error) {
	w.timer.Reset(holderTimeout)
	return len(p), w.lock.recordEcho()
}

func (e *Engine) createLock(ctx context.Context, holder string) (id string, err error) {
	config, host := e.helperConfig(script{name: "lock", args: []string{strconv.Itoa(int(hostTimeout.Seconds()))}})
	config.Labels[holderLabel] = holder
	firstSeen := map[string]time.Time{}
	waiting, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	err = retry.Until(waiting, pollPause, func() (err error) {
		if id, err = e.pullAndCreate(ctx, config, host, machine.Lock); err == nil {
			return nil
		} else if !errdefs.IsConflict(err) {
			return retry.Fatal(fmt.Errorf("creating the lock: %w", err))
		}
		other, err := e.api.ContainerInspect(ctx, machine.Lock)
		if err != nil {
			return fmt.Errorf("inspecting the lock: %w", err)
		}
		if other.State.Running {
			return retry.Fatal(lockedBy(other))
		}
		if since, seen := firstSeen[other.ID]; !seen {
			firstSeen[other.ID] = time.Now()
		} else if time.Since(since) > startGrace {
			// Without force, Docker refuses if the other has started after all.
			return errors.Join(lockedBy(other), e.api.ContainerRemove(ctx, other.ID, container.RemoveOptions{}))
		}
		return lockedBy(other)
	})
	return id, err
}

func lockedBy(lock container.InspectResponse) *LockedError {
	locked := &LockedError{Holder: lock.Config.Labels[holderLabel]}
	if created, err := time.Parse(time.RFC3339Nano, lock.Created); err == nil {
		locked.Since = created
	}
	return locked
}

// Unlock breaks the host's lock and returns who held it, or "" if nobody did.
func (e *Engine) Unlock(ctx context.Context) (holder string, err error) {
	lock, found, err := e.Inspect(ctx, machine.Lock)
	if !found {
		return "", err
	}
	return lock.Labels[holderLabel], e.forceRemove(ctx, lock.ID)
}
