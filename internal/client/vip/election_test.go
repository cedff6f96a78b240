package vip

import (
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"
)

// wire is a network on which each packet takes one tick, and time is only counted.
type wire struct {
	now      time.Time
	hosts    []*station
	inFlight []packet
}

type packet struct {
	from *station
	message
}

type station struct {
	election
	wire        *wire
	fit, frozen bool
	// side tells the parts of a split network apart.
	side int
	// leased is when the kernel drops the address.
	leased time.Time
}

func (s *station) has() bool { return s.wire.now.Before(s.leased) }
func (s *station) send(claims bool) error {
	s.wire.inFlight = append(s.wire.inFlight, packet{s, message{s.self, claims}})
	return nil
}
func (s *station) hold() error {
	s.leased = s.wire.now.Add(lifetime + time.Second)
	return s.send(true)
}
func (s *station) drop() error  { s.leased = time.Time{}; return nil }
func (s *station) probe() error { return s.send(false) }

func newWire(hosts int) *wire {
	w := &wire{now: time.Now()}
	for i := range hosts {
		s := &station{wire: w, fit: true}
		s.election = election{link: s, self: net.HardwareAddr{byte(i)}, log: func(string, ...any) {}}
		w.hosts = append(w.hosts, s)
	}
	return w
}

func (w *wire) tick() {
	arrived := w.inFlight
	w.now, w.inFlight = w.now.Add(tick), nil
	for _, s := range w.hosts {
		for _, p := range arrived {
			if p.from == s || p.from.side != s.side {
				continue
			}
			if !p.claims && s.has() {
				_ = s.send(true)
			} // the kernel's answer
			if !s.frozen {
				_ = s.hear(w.now, p.message)
			}
		}
		if !s.frozen {
			_ = s.advance(w.now, s.fit)
		}
	}
}

// holders are those on side 0.
func (w *wire) holders() []*station {
	return slices.DeleteFunc(slices.Clone(w.hosts), func(s *station) bool { return !s.has() || s.side != 0 })
}

// settle fails unless one working host has the address within the limit, and keeps it alone.
func (w *wire) settle(t *testing.T, limit time.Duration) *station {
	t.Helper()
	for range limit / tick {
		w.tick()
	}
	first := w.holders()
	for range time.Minute / tick {
		if now := w.holders(); len(now) != 1 || now[0] != first[0] || now[0].frozen || !now[0].fit {
			t.Fatalf("%d hosts have the address, or it has moved, or its holder is unfit", len(now))
		}
		w.tick()
	}
	return first[0]
}

func TestAnotherHostTakesOverAndKeepsTheAddress(t *testing.T) {
	for name, c := range map[string]struct {
		limit time.Duration
		fault func(*station)
	}{
		"unready":        {600 * time.Millisecond, func(s *station) { s.fit = false }},
		"asked to yield": {600 * time.Millisecond, func(s *station) { _ = s.yield(s.wire.now) }},
		"frozen":         {6 * time.Second, func(s *station) { s.frozen = true }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWire(3)
			old := w.settle(t, time.Second)
			c.fault(old)
			next := w.settle(t, c.limit)
			if old.fit, old.frozen = true, false; next == old || w.settle(t, tick) != next {
				t.Error("the address stayed with the old holder, or went back to it")
			}
		})
	}
}

func TestAHostThatWasAskedToYieldGoesLast(t *testing.T) {
	w := newWire(3)
	first := w.settle(t, time.Second)
	_, _ = w.hosts[1].yield(w.now), first.yield(w.now)
	last := w.settle(t, 600*time.Millisecond)
	if last != w.hosts[2] {
		t.Fatal("a host that was asked to yield took the address")
	}
	// In a quick rollout, every other host has just been asked.
	_, _, _ = w.hosts[0].yield(w.now), w.hosts[1].yield(w.now), last.yield(w.now)
	if w.settle(t, time.Second) == last {
		t.Error("the address stayed")
	}
}

func TestALoneHostTakesBackWhatNobodyWants(t *testing.T) {
	w := newWire(1)
	_ = w.settle(t, time.Second).yield(w.now)
	w.settle(t, reluctantSilence+time.Second)
}

func TestAMachineThatAnswersKeepsTheAddress(t *testing.T) {
	w := newWire(3)
	stranger := w.hosts[2]
	stranger.frozen, stranger.leased = true, w.now.Add(time.Hour)
	for range time.Minute / tick {
		if w.tick(); len(w.holders()) != 1 {
			t.Fatal("an agent took it")
		}
	}
}

func TestAnyHistoryEndsWithOneHolder(t *testing.T) {
	for seed := range uint64(200) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWire(5)
		for range 20 {
			s := w.hosts[random.IntN(len(w.hosts))]
			s.side, s.fit, s.frozen = random.IntN(2), random.IntN(4) > 0, random.IntN(4) == 0
			for range random.IntN(100) {
				w.tick()
			}
		}
		for _, s := range w.hosts {
			s.side, s.fit, s.frozen = 0, true, false
		}
		w.settle(t, 2*time.Second)
	}
}
