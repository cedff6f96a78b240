package cluster

import (
	"context"

	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/record"
)

// learnRecord replaces the record by what the hosts know better, and reports whether it did.
func (s *Session) learnRecord() (bool, error) {
	w := s.world
	newer, found, err := w.NewerState()
	switch {
	case err != nil:
		return false, err
	case found:
		s.Log.Warnf("[state] %s is older than the cluster's state (serial %d, not %d); using the copy on %s",
			s.Paths.State, w.Record.Serial, newer.Serial, newer.Host.Label())
		w.TakeUp(newer)
		s.refreshed = true
		return true, s.resolve()
	case w.Record.FromRKE1 && w.Record.Takeover.Kept == nil:
		return s.learnFromRKE1()
	}
	return false, nil
}

// goBy stands in for a lost state file with a host's copy, and reads the hosts again with its keys.
func (s *Session) goBy(ctx context.Context, c plan.StateCopy) error {
	s.Log.Infof("[state] There is no usable %s; going by the copy on %s", s.Paths.State, c.Host.Label())
	s.world.TakeUp(c)
	s.refreshed = true
	if err := s.resolve(); err != nil {
		return err
	}
	return s.observe(ctx, noRetry)
}

// save performs a Save step. The hosts get their copies by the steps that follow.
func (s *Session) save(step plan.Step) error {
	r, err := s.world.Amend(step)
	if err != nil {
		return err
	}
	if step.Adopts() {
		kept, err := state.KeepCopy(s.Paths.State, "rke1")
		if err != nil {
			return err
		}
		s.Log.Infof("[state] RKE1's state file is kept at [%s]", kept)
	}
	content, err := s.writeRecord(r)
	if err != nil {
		return err
	}
	return s.saved(step, r, content)
}

func (s *Session) saved(step plan.Step, r record.Record, content []byte) error {
	s.world.Saved(step, r, content)
	if !s.world.API.Known {
		s.addons = nil
	}
	return s.useKeys()
}

func (s *Session) writeRecord(r record.Record) ([]byte, error) {
	content, err := record.Encode(r)
	if err != nil {
		return nil, err
	}
	return content, s.writeState(content)
}

func (s *Session) writeState(content []byte) error {
	if err := s.fleet.lease.check(); err != nil {
		return err
	}
	if err := state.Write(s.Paths.State, content); err != nil {
		return err
	}
	if s.refreshed = false; !s.announcedState {
		s.announcedState = true
		s.Log.Infof("Successfully Deployed state file at [%s]", s.Paths.State)
	}
	return nil
}
