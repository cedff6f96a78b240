package vip

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"rke/internal/tools/retry"
)

// Run takes part in the election until ctx ends. It outlasts a network that goes down or is set up anew.
func Run(ctx context.Context, s Settings, log func(format string, args ...any)) error {
	yields := make(chan os.Signal, 1)
	signal.Notify(yields, unix.SignalNum("SIG"+YieldSignal))
	api := newReadiness(s)
	go api.watch(ctx, log)
	var last string
	_ = retry.Until(ctx, announceEvery, func() error { // it fails only as ctx ends
		err := takePart(ctx, s.Address, api, yields, log)
		if err != nil && err.Error() != last {
			last = err.Error()
			log("cannot offer %s for now: %v", s.Address, err)
		}
		return err
	})
	return nil
}

func takePart(
	ctx context.Context, address netip.Addr, api *readiness, yields <-chan os.Signal, log func(string, ...any),
) error {
	network, err := openLink(address)
	if err != nil {
		return err
	}
	defer network.close()
	e := election{link: network, self: network.device.Attrs().HardwareAddr, log: log}
	pace := time.NewTicker(tick)
	defer pace.Stop()
	// The address of an agent that was killed may still be there.
	for err = network.drop(); err == nil; {
		select {
		case <-ctx.Done():
			return e.yield(time.Now())
		case <-yields:
			err = e.yield(time.Now())
		case <-pace.C:
			// All that has arrived comes first, so that a slow moment is never taken for silence.
			err = network.receive(func(m message) error { return e.hear(time.Now(), m) })
			if now := time.Now(); err == nil {
				err = e.advance(now, api.ready(now))
			}
		}
	}
	return errors.Join(err, network.drop())
}
