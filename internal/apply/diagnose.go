package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rke/hosts"
	"rke/internal/fleet"
	"rke/internal/observe"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
)

const (
	diagnoseTimeout = 10 * time.Second
	// reconnectTimeout is how long a host may be out of reach before a wait on it ends.
	reconnectTimeout = 30 * time.Second
)

// contact tells a host that cannot be reached from a component that is unwell.
type contact struct{ lostAt time.Time }

func (c *contact) lost() bool { return !c.lostAt.IsZero() }

// judge takes the outcome of a request to Docker and of a probe, and returns nil if Docker answered.
func (c *contact) judge(ctx context.Context, dockerErr, probeErr error) error {
	switch {
	case dockerErr == nil:
		c.lostAt = time.Time{}
		return nil
	case ctx.Err() != nil:
		return cmp.Or(probeErr, dockerErr)
	case !c.lost():
		c.lostAt = time.Now()
	}
	// Docker's client wraps the dialler's account in noise of its own.
	cause := dockerErr
	for _, err := range []error{probeErr, dockerErr} {
		if e, ok := errors.AsType[*hosts.Error](err); ok && e.Cause != hosts.TargetClosed {
			cause = e
		}
	}
	err := fmt.Errorf("its health is unknown, because the way to the host is broken: %w", cause)
	if time.Since(c.lostAt) > reconnectTimeout {
		return retry.Fatal(err)
	}
	return err
}

// keepsExiting compares two readings of a container. One exit can be a lost lease; two in a row are not chance.
func keepsExiting(before, now machine.Instance) bool {
	return !now.Running && (!now.Restarting || now.Restarts > before.Restarts+1 || now.Restarts > 3)
}

// waitsOutALearner excuses a controller that starts while etcd grows. It exits if its first read reaches
// the learner, and works once that is promoted.
func waitsOutALearner(
	ctx context.Context, logs func(context.Context, string, int) (string, error), now machine.Instance,
) bool {
	if !now.Restarting || now.Name != machine.ControllerManager && now.Name != machine.Scheduler {
		return false
	}
	log, _ := logs(ctx, now.Name, 3) // unread, it excuses nothing
	return strings.Contains(log, "rpc not supported for learner")
}

// startedEtcd is a member that this run has started.
type startedEtcd struct {
	host     string
	remote   *fleet.Remote
	instance machine.Instance
}

func etcdCrashes(ctx context.Context, members []startedEtcd) (crashes plan.EtcdCrashes) {
	for _, m := range members {
		now, exists, err := m.remote.Docker.Inspect(ctx, machine.Etcd)
		if err == nil && exists && keepsExiting(m.instance, now) {
			err := fmt.Errorf("etcd on %s exits with code %d", m.host, now.ExitCode)
			crashes = append(crashes, observe.WithLog(ctx, m.remote, machine.Etcd, err).Error())
		}
	}
	return crashes
}

// withNodeNames adds the Nodes that did register, since a kubelet may have taken another name.
func withNodeNames(ctx context.Context, clients *fleet.Clients, expected string, err error) error {
	ctx, cancel := context.WithTimeout(ctx, diagnoseTimeout)
	defer cancel()
	nodes, listErr := clients.Kube.Nodes(ctx)
	if listErr != nil {
		return err
	}
	const most = 20
	names := slices.Sorted(maps.Keys(nodes))
	if len(names) > most {
		names = append(names[:most], "…")
	}
	have := strings.Join(names, ", ")
	return fmt.Errorf("%w; expected a Node named %q, and the cluster has [%s]", err, expected, have)
}
