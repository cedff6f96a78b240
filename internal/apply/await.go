package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rke/internal/client/etcd"
	"rke/internal/fleet"
	"rke/internal/observe"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/parallel"
	"rke/internal/tools/retry"
	"rke/services"
	"rke/templates"
)

const (
	startTimeout = 2 * time.Minute
	// graceTimeout is for what was already running and may only be slow.
	graceTimeout  = 20 * time.Second
	readyTimeout  = 5 * time.Minute
	pollHost      = 100 * time.Millisecond
	pollAPI       = 200 * time.Millisecond
	reportWaitsAt = 10 * time.Second
)

func (t *Tools) deadline(usual time.Duration) time.Duration { return cmp.Or(t.WaitTimeout, usual) }

// until waits for a condition, and says now and then what it is still waiting for.
func (c call) until(timeout, pause time.Duration, try Work) Work {
	what := c.World.Describe(c.Step)
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		began, next := time.Now(), reportWaitsAt
		err := retry.Until(ctx, pause, func() error {
			err := try(ctx)
			if err != nil && ctx.Err() == nil && time.Since(began) > next {
				next *= 2
				c.Progress.Explain(string(c.Phase), what, err.Error())
			}
			return err
		})
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("gave up after %s: %w", timeout, err)
		}
		return err
	}
}

func awaitAddon(c call, addon templates.Addon) job {
	return job{
		do:      func(ctx context.Context) error { return c.clients.Addons.Await(ctx, addon) },
		timeout: c.addonDeadline(),
	}
}

func (t *Tools) addonDeadline() time.Duration {
	return t.deadline(max(readyTimeout, time.Duration(t.World.Config.AddonJobTimeout)*time.Second))
}

func readOccupancy(c call) job {
	return job{do: func(context.Context) error { return nil }}.thenRead(c.Observer.Occupancy())
}

func readAPI(c call) job {
	read := c.readAPI()
	var update observe.Update
	return job{
		do: c.until(c.deadline(fleet.APITimeout), pollAPI, func(ctx context.Context) (err error) {
			update, err = read(ctx)
			return err
		}),
		done: func() { update() },
	}
}

func awaitHost(c call) job {
	read := c.Observer.Again(c.host, "")
	var update observe.Update
	try := func(ctx context.Context) (err error) {
		update, err = read(ctx)
		return err
	}
	return job{
		do: func(ctx context.Context) error {
			// The deadline ends the tries, and not a reading that is under way.
			patience, cancel := context.WithTimeout(ctx, c.Fleet.SSHWait)
			defer cancel()
			err := try(ctx)
			if err != nil && c.Patient {
				err = retry.Until(patience, time.Second, func() error { return try(ctx) })
			}
			if err != nil {
				return errors.New(err.Error()) // without its cause, which would earn it another try
			}
			return nil
		},
		done: func() { update() },
	}
}

func awaitComponent(c call) job {
	name := cmp.Or(c.Name, machine.Etcd)
	before, healthy := c.host.Instances[name], c.Observer.Health(c.host, name)
	j := job{}.thenRead(c.Observer.Container(c.host, name))
	if name == machine.Etcd {
		var err error
		if healthy, err = c.etcdCondition(); err != nil {
			return failed(err)
		}
		if _, _, ok := c.host.WAL(); !ok {
			j = j.thenRead(c.Observer.WAL(c.host))
		}
	}
	timeout := graceTimeout
	if c.Patient {
		timeout = startTimeout
	}
	var contact contact
	wait := c.until(c.deadline(timeout), pollHost, func(ctx context.Context) error {
		problem := healthy(ctx)
		now, exists, err := c.remote.Docker.Inspect(ctx, name)
		if err := contact.judge(ctx, err, problem); err != nil {
			return err
		}
		switch {
		case !now.Running && c.Replaceable:
			return nil
		case !exists:
			return retry.Fatal(errors.New("its container is gone"))
		case keepsExiting(before, now) && !waitsOutALearner(ctx, c.remote.Docker.Logs, now):
			return retry.Fatal(fmt.Errorf("it exits with code %d", now.ExitCode))
		case !now.Running:
			return errors.New("it is restarting")
		}
		return problem
	})
	j.do = func(ctx context.Context) error {
		err := wait(ctx)
		if contact.lost() {
			return err
		}
		return observe.WithLog(ctx, c.remote, name, err)
	}
	return j
}

func (c call) etcdCondition() (Work, error) {
	own, err := c.etcdOn(c.Host)
	if err != nil {
		return nil, err
	}
	if c.Kind == plan.AwaitComponent {
		return func(ctx context.Context) error { return etcdProblem(own.Status(ctx)) }, nil
	}
	voter, err := c.etcdOn(c.Via)
	joins := c.host.Instances[machine.Etcd].Labels[machine.FormLabel] == services.FormJoiner
	announced := func(m machine.EtcdMember) bool { return m.ID == c.Member && m.Name != "" }
	return func(ctx context.Context) error {
		joined, unknown := false, error(nil)
		if joins {
			joined, unknown = own.HasJoined(ctx, c.Member)
		}
		if !joins || unknown != nil {
			if status := own.Status(ctx); !status.Answers {
				return etcdProblem(status)
			}
			joined = true
		}
		if !slices.ContainsFunc(voter.Status(ctx).Members, announced) {
			return errors.New("the voters have not heard from it; is port 2380 open between the etcd hosts?")
		} else if !joined {
			return errors.New("it is still taking the cluster's data")
		}
		return nil
	}, err
}

func etcdProblem(status machine.EtcdStatus) error {
	if status.Healthy {
		return nil
	}
	return errors.New(cmp.Or(status.Problem, "it does not answer"))
}

func awaitQuorum(c call) job {
	var j job
	var clients []*etcd.Client
	var started []startedEtcd
	for _, h := range c.World.Hosts {
		if client, err := c.Fleet.EtcdOn(c.World, h); err == nil && (h.Has(machine.Etcd) || h.Etcd.Answers) {
			clients = append(clients, client)
		}
		if slices.Contains(c.Hosts, h.Node.Address) {
			j = j.thenRead(c.Observer.Container(h, machine.Etcd))
			started = append(started, startedEtcd{h.Name(), c.Fleet.Get(h.Node.Address), h.Instances[machine.Etcd]})
		}
	}
	timeout, id := graceTimeout, uint64(c.World.Record.Etcd.ClusterID)
	if c.Patient {
		timeout *= 2
	}
	j.do = c.until(c.deadline(timeout), pollHost, func(ctx context.Context) error {
		if slices.Contains(parallel.All(clients, func(client *etcd.Client) bool {
			status := client.Status(ctx)
			return status.Healthy && len(status.Members) > 0 && status.ClusterID == id
		}), true) {
			return nil
		}
		crashes := etcdCrashes(ctx, started)
		switch len(crashes) {
		case 0:
			return errors.New("no member serves reads")
		case len(clients):
			return retry.Fatal(crashes)
		}
		return crashes
	})
	return j
}

func awaitNode(c call) job {
	kubelet := c.host.Instances[machine.Kubelet]
	seen := plan.Host{Engine: c.host.Engine, Instances: map[string]machine.Instance{machine.Kubelet: kubelet}}
	timeout := startTimeout
	if c.Kind == plan.AwaitReady {
		timeout = readyTimeout
	} else if c.Optional() {
		timeout = graceTimeout
	}
	wait := c.until(c.deadline(timeout), pollAPI, func(ctx context.Context) error {
		n, exists, err := c.clients.Kube.Node(ctx, c.Name)
		switch {
		case err != nil:
			return err
		case !exists || !seen.Registered(n, time.Now()):
			now, _, err := c.remote.Docker.Inspect(ctx, machine.Kubelet)
			if err == nil && now.Restarts > kubelet.Restarts+1 {
				return retry.Fatal(errors.New("the kubelet keeps exiting"))
			}
			return errors.New("the kubelet has not reported")
		case c.Kind == plan.AwaitReady && !n.Ready:
			return errors.New(n.NotReadyReason)
		}
		return nil
	})
	return job{do: func(ctx context.Context) error {
		err := wait(ctx)
		if err != nil && c.Kind == plan.AwaitRegistered {
			err = withNodeNames(ctx, c.clients, c.Name, err)
		}
		return observe.WithLog(ctx, c.remote, machine.Kubelet, err)
	}}.thenRead(c.Observer.Node(c.Name), c.Observer.Container(c.host, machine.Kubelet))
}
