package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"rke/internal/client/etcd"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/retry"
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

func (s *Session) deadline(usual time.Duration) time.Duration { return cmp.Or(s.WaitTimeout, usual) }

// patience is long for what this run has disturbed or what has just started by itself.
func (s *Session) patience(hosts ...*plan.Host) time.Duration {
	for _, h := range hosts {
		for name, instance := range h.Instances {
			age := time.Since(instance.StartedAt) + h.Engine.ClockOffset
			if instance.Running && age < time.Minute || s.world.Run.Did(plan.Start, h.Node.Address, name) {
				return s.deadline(startTimeout)
			}
		}
	}
	return s.deadline(graceTimeout)
}

// until waits for a condition, and says now and then what it is still waiting for.
func (s *Session) until(step plan.Step, timeout, pause time.Duration, try func(context.Context) error) func(context.Context) error {
	what := s.world.Describe(step)
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		began, next := time.Now(), reportWaitsAt
		err := retry.Until(ctx, pause, func() error {
			err := try(ctx)
			if err != nil && ctx.Err() == nil && time.Since(began) > next {
				next *= 2
				s.Progress.Explain(string(step.Phase), what, err.Error())
			}
			return err
		})
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("gave up after %s: %w", timeout, err)
		}
		return err
	}
}

func (s *Session) prepareWait(step plan.Step) job {
	h := s.world.Host(step.Host)
	switch step.Kind {
	case plan.AwaitComponent, plan.AwaitLearner:
		return s.awaitComponent(step, h)
	case plan.AwaitQuorum:
		return s.awaitQuorum(step)
	case plan.AwaitRegistered, plan.AwaitReady:
		return s.awaitNode(step, h)
	case plan.AwaitAddon:
		a, addon := s.access, s.addon(step.Name)
		timeout := s.deadline(max(readyTimeout, time.Duration(s.world.Config.AddonJobTimeout)*time.Second))
		return job{
			do:    within(timeout, func(ctx context.Context) error { return a.addons.Await(ctx, addon) }),
			looks: []look{s.lookAtAddon(step.Name)},
		}
	default:
		read := s.readAPI()
		var result update
		return job{
			do: s.until(step, s.deadline(time.Minute), pollAPI, func(ctx context.Context) (err error) {
				result, err = read(ctx)
				return err
			}),
			done: func() { result() },
		}
	}
}

func (s *Session) awaitComponent(step plan.Step, h *plan.Host) job {
	name := cmp.Or(step.Name, machine.Etcd)
	r, remote, instance := s.reader(h), s.fleet.get(step.Host), h.Instances[name]
	instance.Running = true
	healthy := func(ctx context.Context) error { return r.probe(ctx, instance) }
	looks := []look{s.lookAtContainer(h, name)}
	if name == machine.Etcd {
		var err error
		if healthy, err = s.etcdCondition(step, h); err != nil {
			return failed(err)
		}
		if _, _, ok := h.WAL(); !ok {
			looks = append(looks, s.lookAtWAL(h))
		}
	}
	// The planner starts a container afresh that this run has not started yet.
	replaceable := name != machine.Etcd && !s.world.Run.Did(plan.Start, step.Host, name)
	timeout := s.patience(h)
	if step.Optional() {
		timeout = s.deadline(graceTimeout)
	}
	var contact contact
	wait := s.until(step, timeout, pollHost, func(ctx context.Context) error {
		problem := healthy(ctx)
		now, exists, err := remote.Inspect(ctx, name)
		if err := contact.judge(ctx, err, problem); err != nil {
			return err
		}
		switch {
		case !now.Running && replaceable:
			return nil
		case !exists:
			return retry.Fatal(errors.New("its container is gone"))
		case keepsExiting(instance, now):
			return retry.Fatal(fmt.Errorf("it exits with code %d", now.ExitCode))
		case !now.Running:
			return errors.New("it is restarting")
		}
		return problem
	})
	return job{looks: looks, do: func(ctx context.Context) error {
		err := wait(ctx)
		if contact.lost() {
			return err
		}
		return withLog(ctx, remote, name, err)
	}}
}

func (s *Session) etcdCondition(step plan.Step, h *plan.Host) (func(context.Context) error, error) {
	own, err := s.etcdOn(h)
	if err != nil {
		return nil, err
	}
	if step.Kind == plan.AwaitComponent {
		return func(ctx context.Context) error { return etcdProblem(own.Status(ctx)) }, nil
	}
	voter, err := s.etcdOn(s.world.Etcd().Via(0))
	return func(ctx context.Context) error {
		if status := own.Status(ctx); !status.Answers {
			return etcdProblem(status)
		}
		if !slices.ContainsFunc(voter.Status(ctx).Members, func(m machine.EtcdMember) bool { return m.ID == step.Member && m.Name != "" }) {
			return errors.New("the voters have not heard from it; is port 2380 open between the etcd hosts?")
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

func (s *Session) awaitQuorum(step plan.Step) job {
	var clients []*etcd.Client
	var looks []look
	var started []startedEtcd
	timeout := graceTimeout
	for _, h := range s.world.Hosts {
		if client, err := s.etcdOn(h); err == nil && (h.Has(machine.Etcd) || h.Etcd.Answers) {
			clients = append(clients, client)
		}
		if h.Seen() && s.world.Run.Did(plan.Start, h.Node.Address, machine.Etcd) {
			timeout = 2 * graceTimeout
			looks = append(looks, s.lookAtContainer(h, machine.Etcd))
			started = append(started, startedEtcd{h.Name(), s.fleet.get(h.Node.Address), h.Instances[machine.Etcd]})
		}
	}
	id := uint64(s.world.Record.Etcd.ClusterID)
	return job{looks: looks, do: s.until(step, s.deadline(timeout), pollHost, func(ctx context.Context) error {
		statuses := each(len(clients)+1, clients, func(c *etcd.Client) machine.EtcdStatus { return c.Status(ctx) })
		if slices.ContainsFunc(statuses, func(s machine.EtcdStatus) bool { return s.Healthy && len(s.Members) > 0 && s.ClusterID == id }) {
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
	})}
}

func (s *Session) awaitNode(step plan.Step, h *plan.Host) job {
	a, remote := s.access, s.fleet.get(step.Host)
	kubelet := plan.Host{Engine: h.Engine, Instances: map[string]machine.Instance{machine.Kubelet: h.Instances[machine.Kubelet]}}
	timeout := s.deadline(startTimeout)
	if step.Kind == plan.AwaitReady {
		timeout = s.deadline(readyTimeout)
	}
	wait := s.until(step, timeout, pollAPI, func(ctx context.Context) error {
		n, exists, err := a.kube.Node(ctx, step.Name)
		switch {
		case err != nil:
			return err
		case !exists || !kubelet.Registered(n, time.Now()):
			if now, _, err := remote.Inspect(ctx, machine.Kubelet); err == nil && now.Restarts > kubelet.Instances[machine.Kubelet].Restarts+1 {
				return retry.Fatal(errors.New("the kubelet keeps exiting"))
			}
			return errors.New("the kubelet has not reported")
		case step.Kind == plan.AwaitReady && !n.Ready:
			return errors.New(n.NotReadyReason)
		}
		return nil
	})
	return job{
		looks: []look{s.lookAtNode(step.Name), s.lookAtContainer(h, machine.Kubelet)},
		do: func(ctx context.Context) error {
			err := wait(ctx)
			if err != nil && step.Kind == plan.AwaitRegistered {
				err = withNodeNames(ctx, a, step.Name, err)
			}
			return withLog(ctx, remote, machine.Kubelet, err)
		},
	}
}
