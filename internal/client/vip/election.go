package vip

import (
	"bytes"
	"errors"
	"net"
	"time"
)

// The election's pace. An address that nobody renews is free again after lifetime, plus up to a second.
const (
	tick          = 50 * time.Millisecond
	announceEvery = 500 * time.Millisecond
	lifetime      = 3 * time.Second
	// silence is how long the holder may go unheard before the others ask for it.
	silence = 2*announceEvery + 200*time.Millisecond
	// A host takes the address after so many probes, probeEvery apart, have gone unanswered.
	probes     = 3
	probeEvery = 100 * time.Millisecond
	// After it was asked to yield, a host lets the others go first for this long.
	reluctance       = 20 * time.Second
	reluctantSilence = 3 * time.Second
	// headStart is how long it waits after a holder has resigned: just enough for another's probes.
	headStart = (probes + 2) * probeEvery
)

// message is an ARP packet about the address, from another host.
type message struct {
	from net.HardwareAddr
	// claims is set if the sender has the address. Otherwise it probes for it.
	claims bool
}

// link is the network that the address belongs to.
type link interface {
	// hold puts the address on the host for a lifetime, and announces that.
	hold() error
	drop() error
	probe() error
}

// election decides, from what is heard on the link, whether this host holds the address. A holder keeps it for as
// long as it is fit. Of two that hold it or want it, the one with the lower hardware address wins.
type election struct {
	link link
	self net.HardwareAddr
	log  func(format string, args ...any)

	holds bool
	// holder is the last other host to claim the address, and heard is when any was last ahead of this one.
	holder net.HardwareAddr
	heard  time.Time
	// vacated is set from the holder's resignation until another host is ahead.
	vacated bool

	// sent is the time of the last announcement or probe.
	sent           time.Time
	unanswered     int
	reluctantUntil time.Time
}

// advance is called at every tick. fit says whether the host's API server is ready.
func (e *election) advance(now time.Time, fit bool) error {
	switch {
	case e.holds && !fit:
		return e.resign(now, "its API server is not ready")
	case e.holds && now.Sub(e.sent) >= lifetime:
		// It was frozen, and another may have taken over.
		return e.resign(now, "it was not renewed in time")
	case e.holds && now.Sub(e.sent) >= announceEvery:
		e.sent = now
		return e.link.hold()
	case e.holds:
	case !fit || now.Sub(e.heard) < e.patience(now):
		e.unanswered = 0
	case now.Sub(e.sent) < probeEvery:
	case e.unanswered < probes:
		e.sent = now
		e.unanswered++
		return e.link.probe()
	default:
		e.log("taking the address, since no other host answers for it")
		e.holds, e.holder, e.sent, e.unanswered, e.vacated = true, nil, now, 0, false
		return e.link.hold()
	}
	return nil
}

// patience is how long the host waits before it asks for the address.
func (e *election) patience(now time.Time) time.Duration {
	switch reluctant := now.Before(e.reluctantUntil); {
	case e.vacated && reluctant:
		return headStart
	case e.vacated:
		return 0
	case reluctant:
		return reluctantSilence
	}
	return silence
}

func (e *election) hear(now time.Time, m message) error {
	ahead := bytes.Compare(m.from, e.self) < 0
	switch {
	case e.holds && m.claims && ahead:
		e.log("leaving the address to %s, which also has it", m.from)
		e.holds, e.holder, e.heard = false, m.from, now
		return e.link.drop()
	case e.holds: // the kernel answers a probe, and the next announcement settles the rest
	case m.claims:
		e.holder, e.heard, e.unanswered, e.vacated = m.from, now, 0, false
	case bytes.Equal(m.from, e.holder):
		e.holder, e.heard, e.vacated = nil, now, true
	case ahead && e.unanswered > 0:
		e.heard, e.unanswered, e.vacated = now, 0, false
	}
	return nil
}

// yield hands the address over, if the host has it, and keeps the host from being the next to take it.
func (e *election) yield(now time.Time) error {
	e.reluctantUntil = now.Add(reluctance)
	if !e.holds {
		return nil
	}
	return e.resign(now, "it was asked to")
}

// resign ends with a probe, which tells the others that they need not wait.
func (e *election) resign(now time.Time, reason string) error {
	e.log("giving the address up, since %s", reason)
	e.holds, e.heard = false, now
	return errors.Join(e.link.drop(), e.link.probe())
}
