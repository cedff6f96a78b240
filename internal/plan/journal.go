package plan

import (
	"fmt"
	"slices"
)

// Journal has every step but the waits that a command has begun. Unlike Run, it is never forgotten.
// It is the only source of what a failed command says it has changed.
type Journal struct {
	entries []journalEntry
	latest  map[Action]int
}

type journalEntry struct {
	Action
	host, description string
	effects           []Effect
	done              bool
}

// preparatory kinds leave the cluster as it is. Any other counts as a change.
var preparatory = []Kind{Pull, Prefetch, Snapshot, CheckV2Store, TryRestore, CopyData, KeepData, RetakeLock}

// NoteBegun enters a step, given the world before it.
func (w *World) NoteBegun(s Step) {
	j := &w.Journal
	if i, tried := j.latest[s.Action]; s.Waits() || tried && !j.entries[i].done {
		return
	}
	if j.latest == nil {
		j.latest = map[Action]int{}
	}
	j.latest[s.Action] = len(j.entries)
	entry := journalEntry{Action: s.Action, description: w.Describe(s), effects: w.Effects(s.Action)}
	if h := w.Host(s.Host); h != nil {
		entry.host = h.Name()
	}
	j.entries = append(j.entries, entry)
}

// NoteDone marks a step as having succeeded.
func (w *World) NoteDone(s Step) {
	if i, begun := w.Journal.latest[s.Action]; begun {
		w.Journal.entries[i].done = true
	}
}

// Empty reports whether no step was begun.
func (j Journal) Empty() bool { return len(j.entries) == 0 }

// Effects are those of all steps that were begun.
func (j Journal) Effects() (effects []Effect) {
	for _, e := range j.entries {
		effects = append(effects, e.effects...)
	}
	return Distinct(effects)
}

// Changes says what a command that has succeeded changed.
func (j Journal) Changes() []string {
	if j.Empty() {
		return []string{"Nothing was changed in the cluster"}
	}
	var started []Effect
	var others, chores Gathering
	for _, e := range j.entries {
		switch {
		case len(e.effects) > 0:
		case e.Housekeeping() || e.Kind == Pull || e.Kind == Save && e.Name == amendCreate:
			chores.Add(e.description, e.host, "", Plainly)
		case e.Kind == Start:
			started = append(started, Effect{Host: e.host, Target: e.Name})
		default:
			others.Add(e.description, e.host, "", Plainly)
		}
	}
	lines := Summary(j.Effects())
	if len(started) > 0 {
		lines = append(lines, "Started: "+listEffects(Distinct(started)))
	}
	if rest := others.Lines(); len(rest) > 0 {
		lines = append(lines, "Done: "+abridge(rest, "; "))
	}
	if len(lines) == 0 {
		return []string{"Only housekeeping was done: " + abridge(chores.Lines(), "; ")}
	}
	return lines
}

// Standing says what was changed, for a command that has failed.
func (j Journal) Standing() []string {
	var effects []Effect
	var prepared, others, unsure []string
	done := 0
	for _, e := range j.entries {
		switch {
		case slices.Contains(preparatory, e.Kind):
			prepared = append(prepared, e.description)
		case !e.done:
			unsure = append(unsure, e.description)
		case len(e.effects) > 0:
			done, effects = done+1, append(effects, e.effects...)
		default:
			done, others = done+1, append(others, e.description)
		}
	}
	var lines []string
	switch {
	case j.Empty():
		return []string{"Nothing was changed"}
	case done+len(unsure) == 0:
		return []string{"Nothing was changed in the cluster. The run got only as far as: " + prepared[len(prepared)-1]}
	case done > 0:
		lines = append(lines, fmt.Sprintf("Before it stopped, this run made %d change(s):", done))
	}
	for _, line := range Summary(effects) {
		lines = append(lines, "  "+line)
	}
	if slices.Reverse(others); len(others) > 0 {
		lines = append(lines, "  Other steps, the latest first: "+abridge(others, "; "))
	}
	if len(unsure) > 0 {
		lines = append(lines, "Begun and not finished, so perhaps done in part: "+abridge(unsure, "; "))
	}
	return lines
}
