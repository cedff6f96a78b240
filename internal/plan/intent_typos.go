package plan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/config"
)

// Slips is what `up` refuses of a file as a mistake, as far as that shows without a host.
func (w *World) Slips() error {
	return cmp.Or(w.MistypedKeys(), w.replacedHosts(), w.droppedProtections())
}

// MistypedKeys refuses a file in which an unknown key holds settings that the cluster runs with.
func (w *World) MistypedKeys() error {
	ignored := w.Config.Ignored
	if ignored == nil || !Live(w.Record) {
		return nil
	}
	var typos []config.Typo
	if w.shared.unrecorded {
		typos = w.Config.Typos(w.Record.Config, w.Record.FromRKE1)
	}
	for _, u := range ignored.Keys {
		typo := config.Typo{UnknownKey: u}
		for _, s := range ignored.SecretSettings(u) {
			if !slices.Contains(typo.Lost, s.Path) && w.losesSecret(s) {
				typo.Lost = append(typo.Lost, s.Path)
			}
		}
		if len(typo.Lost) > 0 {
			typos = append(typos, typo)
		}
	}
	if len(typos) == 0 {
		return nil
	}
	var lines Problems
	for _, typo := range typos {
		lines = append(lines, fmt.Sprintf("%s is ignored, which would undo %s",
			typo.Describe(w.Paths.Config), abridge(typo.Lost, ", ")))
	}
	return Conclude("a key looks mistyped", lines,
		"Correct the key's spelling or indentation. If those settings are to go, delete it")
}

// replacedHosts refuses to erase a host that is still written in the file, under a key that is repeated.
func (w *World) replacedHosts() error {
	if w.Config.Ignored == nil {
		return nil
	}
	for _, n := range w.Record.Nodes() {
		line, replaced := w.Config.Ignored.Replaced[n.Address]
		if h := w.Host(n.Address); replaced && h != nil && h.Departed {
			return fmt.Errorf("%s:%d: this repeated key takes the place of %s, which would be erased. "+
				"Begin each node with `- `, in one list. If that host is to go, delete it from the file",
				w.Paths.Config, line, h.Label())
		}
	}
	return nil
}

// droppedProtections refuses a file that asks for a protection in a way that has no effect. That calls for
// no step, so it is asked even of a run that has none. A run that restores is left to finish.
func (w *World) droppedProtections() error {
	if w.Request.Goal != GoalUp || w.Record.Etcd.Restore != nil || w.Restored() {
		return nil
	}
	var errs []error
	if api := w.Config.Services.KubeAPI; api.PodSecurityPolicy && len(api.AdmissionConfiguration) == 0 &&
		!slices.Contains([]string{config.PodSecurityRestricted, config.PodSecurityBaseline},
			api.PodSecurityConfiguration) {
		errs = append(errs, &config.KeyError{
			Key: "services.kube-api.pod_security_policy",
			Err: errors.New("would restrict no pod, since Kubernetes 1.25 removed that. " +
				"Write `pod_security_configuration: restricted` in its place, or delete it"),
		})
	}
	if ignored := w.Config.Ignored; ignored != nil {
		for _, u := range ignored.Keys {
			if path := ignored.Protection(u); path != "" {
				errs = append(errs, &config.KeyError{
					Key: strings.TrimPrefix(u.Block+"."+u.Name, "."),
					Err: fmt.Errorf("this unknown key is ignored, so %s would not take effect. "+
						"Correct the key's spelling or indentation, or delete it", path),
				})
			}
		}
	}
	return errors.Join(errs...)
}

// losesSecret reports whether a setting that the record does not hold is in force, and would not be after the run.
func (w *World) losesSecret(s config.Setting) bool {
	switch {
	case s.Path == "addons":
		return w.Request.Prune && len(w.API.Addons[UserAddon].Dropped) > 0
	case strings.Contains(s.Path, ".custom_config"):
		return w.encryptionSettingsChange() == customConfigRemoved
	}
	return slices.ContainsFunc(w.Hosts, func(h *Host) bool {
		if !h.changeable() || h.Departed {
			return false
		}
		if strings.Contains(s.Path, ".extra_env") {
			return h.losesVariable(s)
		}
		return h.losesText([]byte(s.Value))
	})
}

// losesVariable takes both forms of extra_env: NAME=value, and NAME: value.
func (h *Host) losesVariable(s config.Setting) bool {
	name, _, _ := strings.Cut(s.Value, "=")
	if _, key, isKey := strings.Cut(s.Path, "]."); isKey {
		name = key
	}
	sets := func(variable string) bool { return strings.HasPrefix(variable, name+"=") }
	for component, want := range h.Want.Components {
		if slices.ContainsFunc(h.Instances[component].Env, sets) && !slices.ContainsFunc(want.Container.Env, sets) {
			return true
		}
	}
	return false
}

// losesText reports whether a file that holds the text would lose it. If the text is not known, any file may.
func (h *Host) losesText(text []byte) bool {
	text = bytes.TrimSpace(text)
	for _, path := range h.Want.Obsolete {
		if bytes.Contains(h.Disk.Files[path].Content, text) {
			return true
		}
	}
	for _, want := range h.Want.Components {
		for path, file := range want.Files {
			have, exists := h.Disk.Files[path]
			if exists && !bytes.Equal(have.Content, file.Content) && bytes.Contains(have.Content, text) &&
				(len(text) == 0 || !bytes.Contains(file.Content, text)) {
				return true
			}
		}
	}
	return false
}
