package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"rke/docker"
	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

const (
	// closeGrace is how long a lock usually outlives the connection of a killed run.
	closeGrace = 3 * time.Second
	// silenceGrace is how long it can outlive a run whose host never saw the connection close.
	silenceGrace = 30 * time.Second
)

// lock is the state file's lock, and a container on each keeper within reach.
type lock struct {
	local *state.Lock
	hosts []*docker.Lock
	// needed is how many of them must last.
	needed int
	// held ends when too many of the hosts' locks are lost.
	held    context.Context
	release context.CancelCauseFunc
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

// Lock keeps other runs out, and then reads everything again, since one may just have ended.
// Without needMajority it makes do with the hosts that answer.
func (s *Session) Lock(ctx context.Context, needMajority bool) error {
	if s.lock != nil {
		return nil
	}
	task := s.Progress.Begin("state", "", "Locking the cluster")
	err := s.waitForLock(ctx, needMajority)
	if err == nil {
		err = s.reload(ctx)
	}
	task.End(err)
	return err
}

func (s *Session) waitForLock(ctx context.Context, needMajority bool) error {
	began, announced := time.Now(), false
	return retry.Until(ctx, 300*time.Millisecond, func() error {
		err := s.tryLock(ctx, needMajority)
		grace, isLocked := lockGrace(err)
		switch {
		case err == nil:
			return nil
		case !isLocked:
			return retry.Fatal(err)
		case time.Since(began) >= max(s.LockTimeout, grace):
			return retry.Fatal(fmt.Errorf("another run is changing this cluster: %w. Nothing was changed. "+
				"Wait for it with --lock-timeout, or run `rke unlock` if it is dead", err))
		case s.LockTimeout > 0 && !announced:
			announced = true
			s.Log.Infof("[state] Waiting up to %s: %v", s.LockTimeout, err)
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

// keepers returns the hosts that can hold the lock, and how many of them make a majority.
// A departed host that is gone does not count, or it could never be replaced.
func (s *Session) keepers() (reachable []*plan.Host, majority int) {
	var absent []*plan.Host
	for _, h := range s.world.Hosts {
		switch {
		case !plan.Keeper(h.Node) && !h.Has(machine.Etcd) && !h.Has(machine.APIServer):
		case h.Seen():
			if !slices.ContainsFunc(reachable, func(other *plan.Host) bool { return plan.SameMachine(h, other) }) &&
				(h.Foreign == "" || s.world.Request.CleanHosts[h.Node.Address]) {
				reachable = append(reachable, h)
			}
		case !h.Departed:
			absent = append(absent, h)
		}
	}
	// Only one half can have most of etcd, so that breaks a tie.
	if len(reachable) == len(absent) && countEtcd(reachable) > countEtcd(absent) {
		return reachable, len(reachable)
	}
	return reachable, (len(reachable)+len(absent))/2 + 1
}

func countEtcd(hosts []*plan.Host) (n int) {
	for _, h := range hosts {
		if h.Node.IsEtcd() {
			n++
		}
	}
	return n
}

func (s *Session) tryLock(ctx context.Context, needMajority bool) (err error) {
	hosts, majority := s.keepers()
	if !needMajority {
		majority = 0
	}
	if len(hosts) < majority {
		return fmt.Errorf("only %d etcd and control plane host(s) can be reached, and the lock needs %d, so nothing was changed:\n%s\n"+
			"Bring them back. If they are gone for good, delete them from cluster.yml, and run `rke etcd recover` if etcd has lost its quorum",
			len(hosts), majority, s.unreachableList())
	}
	// A Docker that hangs accepts a request and says nothing.
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	l := &lock{}
	l.held, l.release = context.WithCancelCause(context.Background())
	defer func() {
		if s.lock = l; err != nil {
			s.unlock()
		}
	}()
	if l.local, err = state.TryLock(s.Paths.State, holder()); err != nil {
		return err
	}
	// Two runs meet at the first host, so the others can be taken together.
	first := min(1, len(hosts))
	for _, batch := range [][]*plan.Host{hosts[:first], hosts[first:]} {
		locks := make([]*docker.Lock, len(batch))
		errs := each(s.Concurrency, batch, func(h *plan.Host) (err error) {
			if locks[slices.Index(batch, h)], err = s.fleet.get(h.Node.Address).Lock(ctx, holder()); err != nil {
				return fmt.Errorf("on %s: %w", h.Label(), err)
			}
			return nil
		})
		l.hosts = append(l.hosts, slices.DeleteFunc(locks, func(l *docker.Lock) bool { return l == nil })...)
		if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
			return errs[i]
		}
	}
	l.needed = max(majority, first)
	l.watch()
	s.fleet.lease.lock.Store(l)
	return nil
}

// check says whether the lock is still ours at this moment.
func (l *lock) check() error {
	fresh := 0
	for _, host := range l.hosts {
		if host.Fresh() {
			fresh++
		}
	}
	if fresh < l.needed {
		l.release(errLockLost)
	}
	return context.Cause(l.held)
}

func (l *lock) watch() {
	var left atomic.Int32
	left.Store(int32(len(l.hosts)))
	for _, host := range l.hosts {
		go func() {
			select {
			case <-l.held.Done():
			case <-host.Lost():
				if int(left.Add(-1)) < l.needed {
					l.release(errLockLost)
				}
			}
		}()
	}
}

// whileLocked returns a context that also ends when the lock is lost.
func (s *Session) whileLocked(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := func() bool { return false }
	if l := s.lock; l != nil {
		stop = context.AfterFunc(l.held, func() { cancel(context.Cause(l.held)) })
	}
	return ctx, func() { stop(); cancel(nil) }
}

func (s *Session) unlock() {
	l := s.lock
	if l == nil {
		return
	}
	s.lock = nil
	s.fleet.lease.lock.Store(nil)
	l.release(nil)
	each(len(l.hosts)+1, l.hosts, func(host *docker.Lock) bool { host.Release(); return true })
	if l.local != nil {
		_ = l.local.Release() // the system drops it when we exit
	}
}

// reload reads the state file and the cluster again.
func (s *Session) reload(ctx context.Context) error {
	r, content, err := state.Load(s.Paths.State)
	if err != nil {
		return err
	}
	// A run that goes by the hosts' copy has had no file all along.
	deleted := !r.Exists() && s.world.Record.Exists() && !s.refreshed
	if r.Serial > s.world.Record.Serial || r.Exists() && r.Lineage != s.world.Record.Lineage && !s.refreshed || deleted {
		s.world.SetRecord(r, content)
		if err := s.resolve(); err != nil {
			return err
		}
	}
	return s.observe(ctx, noRetry)
}

func (s *Session) unreachableList() string {
	var lines []string
	for _, h := range s.world.Wanted(plan.AnyNode) {
		if h.Unreachable != "" && !h.Skipped {
			lines = append(lines, "  "+h.Label()+": "+h.Unreachable)
		}
	}
	return strings.Join(lines, "\n")
}

// Unlock removes the lock from every host that answers. A run that still holds it stops.
func (s *Session) Unlock(ctx context.Context) error {
	var hosts []*plan.Host
	for _, h := range s.world.Hosts {
		wasKeeper := slices.ContainsFunc(s.world.Record.Nodes(), func(n config.Node) bool { return n.Address == h.Node.Address && plan.Keeper(n) })
		if plan.Keeper(h.Node) || wasKeeper {
			hosts = append(hosts, h)
		}
	}
	if s.world.Record.Exists() {
		s.fleet.options.HostTimeout = inspectTimeout
		s.observeHosts(ctx, hosts, 0)
		if _, err := s.learnRecord(); err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(hosts, func(h *plan.Host) bool { return h.Foreign != "" && !h.Departed }); i >= 0 {
		return fmt.Errorf("%s holds %s, so no lock was removed. Run `rke unlock` in that cluster's directory", hosts[i].Label(), hosts[i].Foreign)
	}
	hosts = slices.DeleteFunc(hosts, func(h *plan.Host) bool { return h.Foreign != "" })
	var reached atomic.Bool
	err := errors.Join(each(s.Concurrency, hosts, func(h *plan.Host) error {
		remote, err := s.fleet.connect(ctx, s.reader(h).node, 0)
		if err != nil {
			s.Log.Warnf("[state] Skipped %s: %v", h.Label(), err)
			return nil
		}
		reached.Store(true)
		ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
		defer cancel()
		holder, err := remote.Unlock(ctx)
		if err != nil {
			return fmt.Errorf("cannot unlock %s: %w", h.Label(), err)
		}
		if holder != "" {
			s.Log.Infof("[state] Removed the lock of %s from %s", holder, h.Label())
		}
		return nil
	})...)
	if !reached.Load() {
		return errors.New("no etcd or control plane host can be reached, so no lock was removed")
	}
	return err
}
