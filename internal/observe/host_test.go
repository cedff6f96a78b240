package observe

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"

	"rke/hosts"
	"rke/internal/fleet"
	"rke/internal/pure/config"
	"rke/internal/tools/plantest"
)

func TestOnlySilenceMeansThatAHostIsDead(t *testing.T) {
	r := hostReader{fleet: &fleet.Fleet{}}
	for cause, want := range map[hosts.Cause]bool{
		hosts.TimedOut: false, hosts.NameNotFound: false, hosts.TunnelBroken: false,
		hosts.BadKey: true, hosts.LoginRefused: true, hosts.HostKeyChanged: true,
		hosts.DockerAbsent: true, hosts.PortClosed: true,
	} {
		if got := r.mayBeAlive(&hosts.Error{Cause: cause}); got != want {
			t.Errorf("%s: got %t", cause, got)
		}
	}
	if !r.mayBeAlive(errors.New("the helper image cannot be pulled")) {
		t.Error("a host whose Docker answers passes for dead")
	}
}

// behindDeadLinks observes a built cluster, none of whose hosts can be reached any more.
func behindDeadLinks(t *testing.T) (o *Observer, dials *atomic.Int32) {
	w, dials := plantest.Built(t), &atomic.Int32{}
	log, _ := plantest.Log()
	f := fleet.New(w.Config, fleet.Options{Log: log, Link: func(context.Context, config.Node) (fleet.Link, error) {
		dials.Add(1)
		return nil, io.ErrClosedPipe
	}})
	t.Cleanup(f.Close)
	if err := f.UseKeys(w.Record); err != nil {
		t.Fatal(err)
	}
	return &Observer{World: w, Fleet: f}, dials
}

func TestAHostThatCannotBeReadIsUnknownAndNotEmpty(t *testing.T) {
	o, dials := behindDeadLinks(t)
	o.World.Hosts[1].Skipped = true
	o.Hosts(t.Context(), o.World.Hosts, 0)
	h := o.World.Hosts[0]
	if h.Seen() || h.Blank() || !h.Node.IsEtcd() || !errors.Is(o.Failure(h), io.ErrClosedPipe) {
		t.Errorf("got %+v", h)
	}
	if o.Hosts(t.Context(), o.World.Hosts, NoRetry); dials.Load() != 1 {
		t.Errorf("%d dials: a skipped host was contacted, or a dead one again", dials.Load())
	}
}
