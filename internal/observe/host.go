package observe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"rke/hosts"
	"rke/internal/client/cri"
	"rke/internal/client/probe"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/parallel"
	"rke/services"
)

// NoRetry as the time to wait for SSH leaves hosts alone that were already found unreachable.
const NoRetry = -1

// hostReader reads one host. It holds nothing that the main goroutine changes.
type hostReader struct {
	node    config.Node
	cluster *config.Cluster
	layout  plan.Layout
	fleet   *fleet.Fleet
	clients *fleet.Clients // nil until the cluster has keys
}

func (o *Observer) reader(h *plan.Host) hostReader {
	return hostReader{h.Node, o.World.Config, o.World.Layout(), o.Fleet, o.Fleet.Clients()}
}

// Failure is the error that last kept a host from being read.
func (o *Observer) Failure(h *plan.Host) error { return o.failures[h.Node.Address] }

// round is one reading of many hosts.
type round struct {
	slots   chan struct{}
	sshWait time.Duration
	began   time.Time
}

// yieldAfter begins with a slot and ends with one. A silent host gives it up meanwhile: waiting costs nothing.
func (round *round) yieldAfter(silence time.Duration, ask func()) {
	released := make(chan struct{})
	release := time.AfterFunc(silence, func() { <-round.slots; close(released) })
	ask()
	if !release.Stop() {
		<-released
		round.slots <- struct{}{}
	}
}

func (o *Observer) host(h *plan.Host, round *round) Reading {
	sshWait := round.sshWait
	skip := h.Contacted && h.Unreachable != "" && sshWait == NoRetry
	if h.Departed {
		sshWait = 0
	}
	r, label := o.reader(h), h.Label()
	othersWait := sshWait > 0 && len(o.World.Hosts) > 1
	indispensable := othersWait && o.World.Joins(h)
	return func(ctx context.Context) Update {
		defer func() { <-round.slots }()
		if skip {
			return func() {}
		}
		var seen plan.Host
		var remote *fleet.Remote
		var err error
		round.yieldAfter(time.Second, func() {
			remote, err = r.fleet.Connect(ctx, r.node, max(sshWait-time.Since(round.began), 0))
		})
		if err == nil {
			round.yieldAfter(slowDocker, func() { seen, err = r.readThrough(ctx, remote) })
		}
		if err != nil {
			seen = plan.Host{Unreachable: err.Error(), MayBeAlive: r.mayBeAlive(err)}
			seen.Answers, seen.NotAsked = r.answers(err), notAsked(err)
		}
		if err != nil && othersWait {
			r.announce(label, err, indispensable)
		}
		return func() { o.replace(h, seen, err) }
	}
}

func (o *Observer) replace(h *plan.Host, seen plan.Host, err error) {
	if o.failures == nil {
		o.failures = map[string]error{}
	}
	o.failures[h.Node.Address] = err
	seen.Node, seen.Departed, seen.Frozen, seen.Contacted = h.Node, h.Departed, h.Frozen, true
	seen.Lost = err != nil && (h.Lost || h.Contacted && h.Seen())
	*h = seen
}

// Again reads a host whole in the course of a run. It has an update only if the host answers.
// It is not back while it is in the boot that has ended, if one is given.
func (o *Observer) Again(h *plan.Host, endedBoot string) func(context.Context) (Update, error) {
	r := o.reader(h)
	return func(ctx context.Context) (Update, error) {
		seen, err := r.read(ctx)
		if err != nil {
			return nil, err
		} else if seen.Boot() == endedBoot {
			return nil, errors.New("it has not gone down")
		}
		return func() {
			o.replace(h, seen, nil)
			o.World.Render(h)
		}, nil
	}
}

// announce tells the operator of a lasting failure at once. If that settles the run's fate, nobody waits for
// hosts that may be booting.
func (r hostReader) announce(label string, err error, indispensable bool) {
	switch cause := hosts.CauseOf(err); {
	case cause == "" || cause.Transient():
	case indispensable:
		r.fleet.WarnOfHost("[dialer] Cannot use %s: %s", label, cause)
		r.fleet.StopWaiting()
	default:
		r.fleet.WarnOfHost("[dialer] %v", err)
	}
}

// mayBeAlive is false for the ways in which reading a dead machine fails.
func (r hostReader) mayBeAlive(err error) bool {
	switch hosts.CauseOf(err) {
	case hosts.TimedOut, hosts.NameNotFound, hosts.TunnelBroken:
		return false
	case "":
		return r.fleet.Link == nil // SSH worked, if it was used
	}
	return true
}

// answers is true of the failures that only a running sshd can give.
func (r hostReader) answers(err error) bool {
	return r.mayBeAlive(err) && !notAsked(err) && hosts.CauseOf(err) != hosts.PortClosed
}

func notAsked(err error) bool {
	e, ok := errors.AsType[*hosts.Error](err)
	return ok && (e.Via != "" || e.Cause == hosts.BadKey || e.Cause == hosts.BadSettings)
}

func (r hostReader) read(ctx context.Context) (plan.Host, error) {
	remote, err := r.fleet.Connect(ctx, r.node, 0)
	if err != nil {
		return plan.Host{}, err
	}
	return r.readThrough(ctx, remote)
}

// slowDocker is how long a host's Docker may take before the operator hears which one it is.
const slowDocker = 10 * time.Second

func (r hostReader) readThrough(ctx context.Context, remote *fleet.Remote) (h plan.Host, err error) {
	defer time.AfterFunc(slowDocker, func() {
		r.fleet.WarnOfHost("[dialer] Waiting for Docker on %s, which is slow to answer", r.node.Name())
	}).Stop()
	if len(r.cluster.Nodes) > fleet.DefaultConcurrency {
		defer func() { r.economise(remote, h.Instances) }()
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.fleet.HostTimeout, fleet.StepTimeout))
	defer cancel()
	var images []string
	var first, second errgroup.Group
	quick, endQuick := context.WithTimeout(ctx, fleet.InspectTimeout)
	defer endQuick()
	first.Go(func() (err error) { h.Engine, err = remote.Docker.Info(quick); return err })
	first.Go(func() (err error) { h.Instances, err = remote.Docker.Instances(quick); return err })
	second.Go(func() (err error) { images, err = remote.Docker.Images(ctx); return err })
	if err := first.Wait(); err != nil {
		if errors.Is(quick.Err(), context.DeadlineExceeded) {
			err = errors.New("its Docker takes requests and does not answer them; restart Docker there")
		}
		cancel()
		_ = second.Wait()
		return h, err
	}
	h.Strangers = plan.DropStrangers(h.Instances)
	h.Node, h.Prefix = r.node, r.layout.Prefix(&h)
	survey := r.layout.Survey(&h)
	var status machine.EtcdStatus
	second.Go(func() (err error) { h.Disk, err = remote.Docker.Survey(ctx, survey); return err })
	second.Go(func() error { h.Problems = r.probeAll(ctx, h.Instances); return nil })
	second.Go(func() error { h.PodImages = r.podImages(ctx, h.Instances[machine.Containerd]); return nil })
	second.Go(func() error { status = r.etcdStatus(ctx, h.Instances); return nil })
	if kubelet, exists := h.Instances[machine.Kubelet]; exists && !kubelet.ReadOnly {
		// If this fails, so does any step that would delete the container: each checks for itself.
		second.Go(func() error { h.Stranded, _ = remote.Docker.Stranded(ctx, kubelet.ID); return nil })
	}
	if err := second.Wait(); err != nil {
		return h, err
	}
	h.SetEtcd(status)
	for _, image := range images {
		h.AddImage(image)
	}
	return h, nil
}

// economise drops what is idle, which would be most of a large run's memory. A run without the lock
// seldom comes back to a host that serves neither etcd nor the API.
func (r hostReader) economise(remote *fleet.Remote, instances map[string]machine.Instance) {
	remote.Docker.DropIdle()
	serves := plan.EtcdOrControlPlane(r.node) || instances[machine.Etcd].Running || instances[machine.APIServer].Running
	if !serves && !r.fleet.Locked() {
		remote.HangUp()
	}
}

// podImages is nil if containerd does not say. They are then sent again, which costs little.
func (r hostReader) podImages(ctx context.Context, containerd machine.Instance) map[string]string {
	if r.fleet.Archive == nil || !containerd.Running {
		return nil
	}
	pinned, _ := cri.Pinned(ctx, r.fleet.Get(r.node.Address).Dial)
	return pinned
}

func (r hostReader) etcdStatus(ctx context.Context, instances map[string]machine.Instance) machine.EtcdStatus {
	if !instances[machine.Etcd].Running || r.clients == nil || r.cluster.ExternalEtcd() {
		return machine.EtcdStatus{}
	}
	client, err := r.clients.OwnEtcd(r.node, instances[machine.Etcd])
	if err != nil {
		return machine.EtcdStatus{Problem: err.Error()}
	}
	return client.Status(ctx)
}

func (r hostReader) probeAll(ctx context.Context, instances map[string]machine.Instance) map[string]string {
	names, agent := slices.Collect(maps.Keys(instances)), instances[machine.VirtualIP]
	if agent.Running {
		names = append(names, plan.AddressProbe)
	}
	problems := map[string]string{}
	for i, err := range parallel.All(names, func(name string) error {
		if name == plan.AddressProbe {
			return r.ask(ctx, name, services.VirtualIPProbe(agent.Container))
		}
		return r.probe(ctx, instances[name])
	}) {
		if err != nil {
			problems[names[i]] = err.Error()
		}
	}
	return problems
}

// probe asks a running component for its health. etcd's comes with its status instead.
func (r hostReader) probe(ctx context.Context, instance machine.Instance) error {
	if !instance.Running || instance.Name == machine.Etcd {
		return nil
	}
	return r.ask(ctx, instance.Name, services.ProbeOf(instance.Container))
}

func (r hostReader) ask(ctx context.Context, name string, p machine.Probe) error {
	switch dial := r.fleet.Get(r.node.Address).Dial; {
	case p.Socket != "":
		return cri.Ready(ctx, dial)
	case p.URL == "":
		return nil
	case p.SelfSigned:
		// It is sent no secret, and the tunnel vouches for the host.
		return probe.HTTP(ctx, dial, p.URL, &tls.Config{InsecureSkipVerify: true})
	case r.clients == nil:
		return fmt.Errorf("there are no keys to ask %s with", name)
	default:
		return probe.HTTP(ctx, dial, p.URL, r.clients.APITLS)
	}
}
