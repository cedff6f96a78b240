package services

import (
	"maps"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// flags are a program's default flags, by name without dashes.
type flags map[string]string

// args lays the user's flags over the defaults, sorted by name. As under RKE1, extra_args replaces
// a default and extra_args_array repeats the flag after it.
func (f flags) args(extra config.Service) []string {
	values := map[string][]string{}
	for _, layer := range []map[string]string{f, extra.ExtraArgs} {
		for name, value := range layer {
			values[name] = []string{value}
		}
	}
	for name, more := range extra.ExtraArgsArray {
		values[name] = append(values[name], more...)
	}
	args := make([]string, 0, len(values))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		for _, value := range values[name] {
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}

// dropIfSet drops the defaults that a program refuses beside the given flag, if the user has set that.
func (f flags) dropIfSet(extra config.Service, flag string, excluded ...string) {
	if extra.Flag(flag) == "" {
		return
	}
	for _, name := range excluded {
		delete(f, name)
	}
}

// withFlag returns extra with one flag set to value, whatever the user gave it.
func withFlag(extra config.Service, name, value string) config.Service {
	extra.ExtraArgs = with(extra.ExtraArgs, name, value)
	extra.ExtraArgsArray = maps.Clone(extra.ExtraArgsArray)
	delete(extra.ExtraArgsArray, name)
	return extra
}

// FlagValues gives every value of a flag on a container's command line, in any spelling that Go programs accept.
func FlagValues(c machine.Container, name string) (values []string) {
	args := c.Args
	if len(c.Entrypoint) > 0 {
		args = slices.Concat(c.Entrypoint, c.Args)
	}
	for i, arg := range args {
		if !strings.HasPrefix(strings.TrimLeft(arg, "-"), name) {
			continue
		}
		key, inline, joined := strings.Cut(arg, "=")
		switch {
		case key != "--"+name && key != "-"+name:
		case joined:
			values = append(values, inline)
		case i+1 < len(args):
			values = append(values, args[i+1])
		}
	}
	return values
}

// Flag gives the last of FlagValues, which is the one that counts unless the flag takes a list.
func Flag(c machine.Container, name string) (value string, found bool) {
	if values := FlagValues(c, name); len(values) > 0 {
		return values[len(values)-1], true
	}
	return "", false
}

// envValue finds the last value of a variable among K=V entries.
func envValue(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
