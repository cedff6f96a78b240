package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/services"
)

// Describe says what a step does, given the world before it.
func (w *World) Describe(s Step) string {
	k, h := kinds[s.Kind], w.Host(s.Host)
	sentence, host, name := k.sentence, s.Host, s.Name
	if k.variant != nil {
		sentence = cmp.Or(k.variant(s, h), sentence)
	}
	if h != nil {
		host = w.NameOf(h)
	} else if s.Member != 0 || s.Kind == ClearAlarm {
		host = fmt.Sprintf("member %x", s.Member)
	}
	if !s.Local() {
		name = strings.ReplaceAll(name, ",", ", ")
	}
	return strings.NewReplacer("{host}", host, "{name}", name).Replace(sentence)
}

// NameOf is the host's name, with its address if a replaced host had the same.
func (w *World) NameOf(h *Host) string {
	if w.shared.reusedNames[h.Name()] {
		return h.Label()
	}
	return h.Name()
}

// Announce is the log's line for a step that begins.
func (w *World) Announce(s Step) string {
	if s.Waits() || s.Reason == "" {
		return w.Describe(s)
	}
	return w.Describe(s) + ": " + s.Reason
}

func (w *World) describeFailure(f Failure) string {
	wording, label := "", f.Step.Host
	if failure := kinds[f.Step.Kind].failure; failure != nil {
		wording = failure(f.Step.Action)
	}
	if wording == "" {
		return fmt.Sprintf("%s: %v", w.Describe(f.Step), f.Err)
	}
	if h := w.Host(f.Step.Host); h != nil {
		label = h.Label()
	}
	return strings.NewReplacer("{label}", label, "{error}", f.Err.Error()).Replace(wording)
}

func startSentence(s Step, h *Host) string {
	switch {
	case s.Form != "" && s.Form != services.FormSteady:
		return "Start etcd on {host} as " + s.Form
	case h.Has(s.Name):
		return "Restart {name} on {host}"
	}
	return ""
}

func writeSentence(s Step, h *Host) string {
	switch s.Name {
	case stateCopy:
		return "Copy the state to {host}"
	case looseFiles:
		return "Write " + h.looseFileNames() + " on {host}"
	case obsoleteFiles:
		if slices.ContainsFunc(h.Want.Obsolete, isUserFile) {
			return "Delete " + strings.Join(h.Want.Obsolete, ", ") + " on {host}"
		}
		return "Delete " + strings.Join(h.Want.Obsolete, ", ") + " in " + machine.ConfigDir + " on {host}"
	}
	return ""
}

func saveSentence(s Step, _ *Host) string {
	switch {
	case s.Name == amendUnfence:
		return "Let clients use {host} again"
	case s.Name == amendWorkDone:
		return "Note how far {host} has come"
	case s.Name == amendHostDone:
		return "Note that {host} is done"
	case s.Host != "":
		return "Forget {host}"
	}
	return ""
}

func cleanSentence(s Step, _ *Host) string {
	if s.Erases() {
		return "Erase {host}"
	}
	return ""
}

func cleanFailure(a Action) string {
	if a.Erases() {
		return "{label} was not cleaned: {error}"
	}
	return ""
}
