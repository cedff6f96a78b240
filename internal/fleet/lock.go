package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"rke/docker"
	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/tools/parallel"
	"rke/internal/tools/retry"
)

const (
	// closeGrace is how long a lock usually outlives the connection of a killed run.
	closeGrace = 3 * time.Second
	// silenceGrace is how long it can outlive a run whose host never saw the connection close.
	silenceGrace = 30 * time.Second
)

// lock is the state file's lock, and a container on each etcd and control plane host within reach.
type lock struct {
	local *state.Lock
	// needed is how many of the hosts' locks must last.
	needed int
	// held ends when too many of them are lost.
	held    context.Context
	release context.CancelCauseFunc

	mu    sync.Mutex
	hosts map[string]*docker.Lock // by address
	// excused are the hosts that the run itself may restart. Their locks do not count.
	excused map[string]bool
}

func holder() string { return fmt.Sprintf(holderFormat(), os.Getpid()) }

func holderFormat() string {
	name := "someone"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	machine, _ := os.Hostname()
	return strings.ReplaceAll(name+"@"+machine, "%", "%%") + " (pid %d)"
}

// diedHere reports whether a lock's holder was a process of ours on this machine that has ended.
func diedHere(holder string) bool {
	var pid int
	if _, err := fmt.Sscanf(holder, holderFormat(), &pid); err != nil {
		return false
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return true
	}
	defer func() { _ = process.Release() }()
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// LockRequest says what to lock.
type LockRequest struct {
	StateFile string
	Hosts     []*plan.Host
	// Needed is how many of the hosts' locks must last.
	Needed int
	// Timeout is how long to wait for another run to end.
	Timeout time.Duration
}

// LockStateFile keeps other runs from a local file.
func LockStateFile(path string) (*state.Lock, error) { return state.TryLock(path, holder()) }

// Locked reports whether the run has taken the lock.
func (f *Fleet) Locked() bool { return f.lease.lock.Load() != nil }

// Lock keeps other runs out.
func (f *Fleet) Lock(ctx context.Context, r LockRequest) error {
	began, announced := time.Now(), false
	return retry.Until(ctx, 300*time.Millisecond, func() error {
		err := f.tryLock(ctx, r)
		grace, isLocked := lockGrace(err)
		switch {
		case err == nil:
			return nil
		case !isLocked:
			return retry.Fatal(err)
		case time.Since(began) >= max(r.Timeout, grace):
			return retry.Fatal(fmt.Errorf("another run is changing this cluster: %w. "+
				"Wait for it with --lock-timeout, or run `rke unlock` if it is dead", err))
		case r.Timeout > 0 && !announced:
			announced = true
			f.Log.Infof("[state] Waiting up to %s: %v", r.Timeout, err)
		}
		return err
	})
}

// lockGrace is how long to try even without --lock-timeout, so that a plain rerun works after a crash.
func lockGrace(err error) (grace time.Duration, isLocked bool) {
	onHost, isLocked := errors.AsType[*docker.LockedError](err)
	if isLocked && diedHere(onHost.Holder) {
		return silenceGrace, true
	}
	_, local := errors.AsType[*state.LockedError](err)
	return closeGrace, isLocked || local
}

func (f *Fleet) tryLock(ctx context.Context, r LockRequest) (err error) {
	ctx, cancel := context.WithTimeout(ctx, StepTimeout)
	defer cancel()
	l := &lock{needed: r.Needed, hosts: map[string]*docker.Lock{}, excused: map[string]bool{}}
	if l.local, err = LockStateFile(r.StateFile); err != nil {
		return err
	}
	l.held, l.release = context.WithCancelCause(context.Background())
	// Two runs meet at the first host, so the others can be taken together.
	first := min(1, len(r.Hosts))
	for _, batch := range [][]*plan.Host{r.Hosts[:first], r.Hosts[first:]} {
		if err := f.lockHosts(ctx, l, batch); err != nil {
			l.giveUp()
			return err
		}
	}
	for _, host := range l.hosts {
		go l.watch(host)
	}
	f.lease.lock.Store(l)
	return nil
}

func (f *Fleet) lockHosts(ctx context.Context, l *lock, hosts []*plan.Host) error {
	return cmp.Or(parallel.Each(f.Concurrency, hosts, func(h *plan.Host) error {
		taken, err := f.Get(h.Node.Address).Docker.Lock(ctx, holder())
		if err != nil {
			return fmt.Errorf("on %s: %w", h.Label(), err)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.hosts[h.Node.Address] = taken
		return nil
	})...)
}

// check says whether the lock is still ours at this moment.
func (l *lock) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	counted, fresh := 0, 0
	for address, host := range l.hosts {
		if l.excused[address] {
			continue
		}
		if counted++; host.Fresh() && !isLost(host) {
			fresh++
		}
	}
	if fresh < min(l.needed, counted) {
		l.release(ErrLockLost)
	}
	return context.Cause(l.held)
}

func isLost(host *docker.Lock) bool {
	select {
	case <-host.Lost():
		return true
	default:
		return false
	}
}

func (l *lock) watch(host *docker.Lock) {
	select {
	case <-l.held.Done():
	case <-host.Lost():
		_ = l.check() // it ends held if need be
	}
}

// ExcuseLock lets a host's lock end without ending the run, until RetakeLock. Another run needs a majority too, so
// it stays shut out for as long as any other host's lock lasts.
func (f *Fleet) ExcuseLock(address string) {
	if l := f.lease.lock.Load(); l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.excused[address] = true
	}
}

// RetakeLock locks a host that is back. If another run has it by now, this one ends.
func (f *Fleet) RetakeLock(ctx context.Context, address string) error {
	l := f.lease.lock.Load()
	f.ExcuseLock(address)
	l.mu.Lock()
	old := l.hosts[address]
	l.mu.Unlock()
	if old != nil {
		old.Release()
	}
	taken, err := f.Get(address).Docker.Lock(ctx, holder())
	if other, isLocked := errors.AsType[*docker.LockedError](err); isLocked && other.Holder != holder() {
		l.release(ErrLockLost)
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hosts[address], l.excused[address] = taken, false
	go l.watch(taken)
	return nil
}

// WhileLocked returns a context that also ends when the lock is lost.
func (f *Fleet) WhileLocked(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := func() bool { return false }
	if l := f.lease.lock.Load(); l != nil {
		stop = context.AfterFunc(l.held, func() { cancel(context.Cause(l.held)) })
	}
	return ctx, func() { stop(); cancel(nil) }
}

// Unlock releases the run's own lock, if it has one.
func (f *Fleet) Unlock() {
	if l := f.lease.lock.Swap(nil); l != nil {
		l.giveUp()
	}
}

func (l *lock) giveUp() {
	l.release(nil)
	l.mu.Lock()
	hosts := slices.Collect(maps.Values(l.hosts))
	l.mu.Unlock()
	parallel.Do(-1, hosts, (*docker.Lock).Release)
	_ = l.local.Release() // the system drops it when we exit
}

// BreakLock removes anyone's lock from those of the hosts that answer. A run that still holds it stops.
func (f *Fleet) BreakLock(ctx context.Context, hosts []*plan.Host) error {
	var reached atomic.Bool
	err := errors.Join(parallel.Each(f.Concurrency, hosts, func(h *plan.Host) error {
		remote, err := f.Connect(ctx, h.Node, 0)
		if err != nil {
			f.Log.Warnf("[state] Skipped %s: %v", h.Label(), err)
			return nil
		}
		reached.Store(true)
		ctx, cancel := context.WithTimeout(ctx, InspectTimeout)
		defer cancel()
		holder, err := remote.Docker.Unlock(ctx)
		if err != nil {
			return fmt.Errorf("cannot unlock %s: %w", h.Label(), err)
		}
		if holder != "" {
			f.Log.Infof("[state] Removed the lock of %s from %s", holder, h.Label())
		}
		return nil
	})...)
	if !reached.Load() {
		return errors.New("no etcd or control plane host can be reached, so no lock was removed")
	}
	return err
}
