package cluster

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"rke/internal/machine"
	"rke/internal/plan"
	"rke/internal/record"
	"rke/internal/state"
)

// stateCopy is a state file found on a host.
type stateCopy struct {
	record.Record
	content []byte
	host    *plan.Host
}

// stateCopies returns the distinct readable copies on the hosts, the newest first.
func (s *Session) stateCopies() ([]stateCopy, error) {
	var copies []stateCopy
	for _, h := range s.world.Hosts {
		content := h.Disk.Files[machine.StateCopyFile].Content
		if len(content) == 0 || slices.ContainsFunc(copies, func(c stateCopy) bool { return bytes.Equal(c.content, content) }) {
			continue
		}
		if bytes.Equal(content, s.world.StateFile) {
			copies = append(copies, stateCopy{s.world.Record, content, h})
		} else if r, err := record.Decode(content); err == nil {
			copies = append(copies, stateCopy{r, content, h})
		} else if errors.Is(err, record.ErrNewerFormat) {
			return nil, fmt.Errorf("cannot use the state on %s: %w. Nothing was changed; use that rke or a later one", h.Label(), err)
		}
	}
	slices.SortStableFunc(copies, func(a, b stateCopy) int { return cmp.Compare(b.Serial, a.Serial) })
	return copies, nil
}

// learnRecord replaces the record by what the hosts know better, and reports whether it did.
func (s *Session) learnRecord() (bool, error) {
	w := s.world
	copies, err := s.stateCopies()
	if err != nil {
		return false, err
	}
	id := w.Record.ID()
	copies = slices.DeleteFunc(copies, func(c stateCopy) bool { return c.ID() != id })
	isOurs := func(c stateCopy) bool { return bytes.Equal(c.content, w.StateFile) }
	// At an equal serial, a local file that no host has was never acted on.
	if len(copies) > 0 && (copies[0].Serial > w.Record.Serial || copies[0].Serial == w.Record.Serial && !slices.ContainsFunc(copies, isOurs)) {
		newest := copies[0]
		s.Log.Warnf("[state] %s is older than the cluster's state (serial %d, not %d); using the copy on %s",
			s.Paths.State, w.Record.Serial, newest.Serial, newest.host.Label())
		w.SetRecord(newest.Record, newest.content)
		s.refreshed = true
		return true, s.resolve()
	}
	if w.Record.FromRKE1 && w.Record.Takeover.Kept == nil {
		return s.learnFromRKE1()
	}
	return false, nil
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
	if err := state.Write(s.Paths.State, content); err != nil {
		return err
	}
	if s.refreshed = false; !s.announcedState {
		s.announcedState = true
		s.Log.Infof("Successfully Deployed state file at [%s]", s.Paths.State)
	}
	return nil
}
