package config

import (
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The checks in this file take one value each. Those given a pointer also tidy it, and all pass an empty one.

const hostLabel = `[A-Za-z0-9_]([A-Za-z0-9_-]*[A-Za-z0-9_])?`

var (
	hostForm     = regexp.MustCompile(`^` + hostLabel + `(\.` + hostLabel + `)*\.?$`)
	onlyDigits   = regexp.MustCompile(`^[0-9.]+$`)
	flagForm     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	variableForm = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func isIP(text string) bool {
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.Zone() == ""
}

func isHostName(text string) bool {
	return len(text) <= 253 && hostForm.MatchString(text) && !onlyDigits.MatchString(text)
}

func isHost(text string) bool { return isIP(text) || isHostName(text) }

func isPort(text string) bool {
	n, err := strconv.ParseUint(text, 10, 16)
	return err == nil && n > 0
}

// isEndpoint reports whether text is a host, with or without a port.
func isEndpoint(text string) bool {
	if _, err := netip.ParseAddrPort(text); err == nil || isHost(text) {
		return !strings.Contains(text, "%")
	}
	host, port, _ := strings.Cut(text, ":")
	return isHostName(host) && isPort(port)
}

func (r *reader) checkHost(at place, host *string) {
	*host = strings.TrimSpace(*host)
	if bare := strings.Trim(*host, "[]"); isIP(bare) {
		*host = bare
	}
	switch {
	case *host == "" || isHost(*host):
	case strings.Contains(*host, "@"):
		r.fail(at, "give only the host here, and the login as `user`")
	case isEndpoint(*host):
		r.fail(at, "%s has a port; give only the host here, and an SSH port as `port`", quote(*host))
	case strings.Contains(*host, "$") || strings.Contains(*host, "{{"):
		r.fail(at, "%s is not an IP address or a host name; rke expands no variables or templates", quote(*host))
	default:
		r.fail(at, "%s is not an IP address or a host name", quote(*host))
	}
}

// checkChoice accepts one of the choices in any case, and respells it.
func (r *reader) checkChoice(at place, word *string, choices ...string) {
	var ok bool
	if *word, ok = matchChoice(*word, choices...); !ok {
		r.fail(at, "%s is not one of %s%s", quote(*word), strings.Join(choices, ", "), didYouMean(*word, choices))
	}
}

// matchChoice gives the choice that word is in any case, or else word without its spaces. An empty word passes.
func matchChoice(word string, choices ...string) (string, bool) {
	word = strings.TrimSpace(word)
	if i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, word) }); i >= 0 {
		return choices[i], true
	}
	return word, word == ""
}

func (r *reader) checkBetween(at place, n, lowest, highest int) {
	if n != 0 && (n < lowest || n > highest) {
		r.fail(at, "%d is not between %d and %d", n, lowest, highest)
	}
}

func (r *reader) checkDuration(at place, text string, shortest time.Duration) {
	if text == "" {
		return
	}
	if d, err := time.ParseDuration(text); err != nil {
		r.fail(at, "%s is not a duration such as 30s, 90m or 72h; the longest unit is h", quote(text))
	} else if d < shortest {
		r.fail(at, "%s is shorter than %s", quote(text), shortest)
	}
}

// checkHostPath takes a path that becomes part of a Docker bind.
func (r *reader) checkHostPath(at place, p *string) {
	switch {
	case *p == "":
	case !path.IsAbs(*p):
		r.fail(at, "%s must be an absolute path on the hosts", quote(*p))
	case strings.Contains(*p, ":") || hasControl(*p) || slices.Contains(strings.Split(*p, "/"), ".."):
		r.fail(at, "%s must not hold a colon, a line break or `..`", quote(*p))
	default:
		*p = path.Clean(*p)
	}
}

func hasControl(text string) bool {
	return strings.ContainsFunc(text, func(c rune) bool { return isControl(c) || c == '\n' || c == '\t' })
}

func (r *reader) checkObjectName(at place, name string) {
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		r.fail(at, "%s is not a valid name: use lower-case letters, digits, - and .", quote(name))
	}
}

const labelRule = "up to 63 letters, digits, -, _ and ., beginning and ending with a letter or digit"

func (r *reader) checkLabel(at place, key, value string) {
	if len(validation.IsQualifiedName(key)) > 0 {
		r.fail(at, "the key %s must be %s, after an optional domain and /", quote(key), labelRule)
	}
	if len(validation.IsValidLabelValue(value)) > 0 {
		r.fail(at, "the value %s must be %s", quote(value), labelRule)
	}
}

func (r *reader) checkLabels(at place, labels map[string]string) {
	for _, key := range sortedKeys(labels) {
		r.checkLabel(at.key(key), key, labels[key])
	}
}

func (r *reader) checkEffect(at place, effect *string) {
	r.checkChoice(at, effect, "NoSchedule", "PreferNoSchedule", "NoExecute")
}

// checkFlagNames also takes the dashes off a name that was copied from a command line.
func checkFlagNames[V any](r *reader, at place, flags map[string]V) {
	for _, name := range sortedKeys(flags) {
		bare := strings.TrimLeft(name, "-")
		_, twice := flags[bare]
		switch {
		case !flagForm.MatchString(bare):
			shown, _, _ := strings.Cut(name, "=")
			r.fail(place{path: at.path, line: at.key(name).line},
				"%s is not written as a flag; write `name: value`", quote(shown))
		case bare != name && twice:
			r.fail(at.key(name), "repeats the flag %s", bare)
		case bare != name:
			r.warn(at.key(name), "read as %s; write flags without their dashes", quote(bare))
			flags[bare] = flags[name]
			delete(flags, name)
		}
	}
}

// checkEnv never quotes a value: proxy settings hold passwords.
func (r *reader) checkEnv(at place, env []string) {
	for i, variable := range env {
		switch name, _, hasValue := strings.Cut(variable, "="); {
		case !variableForm.MatchString(name):
			r.fail(at.item(i), "expected NAME=value, with a name made of letters, digits and _")
		case !hasValue:
			r.warn(at.item(i), "has no `=`, so it sets nothing; write NAME=value")
		}
	}
}

var (
	volumeName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]+$`)
	bindOptions = regexp.MustCompile(`^((ro|rw|z|Z|nocopy|r?shared|r?slave|r?private|` +
		`consistent|cached|delegated)(,|$))+$`)
)

func (r *reader) checkBind(at place, bind string) {
	switch parts := strings.Split(bind, ":"); {
	case len(parts) == 1 && path.IsAbs(bind) && !hasControl(bind):
		r.warn(at, "%s alone gives the container an empty volume there; for the host's directory write %s", quote(bind),
			quote(bind+":"+bind))
	case len(parts) < 2, len(parts) > 3, hasControl(bind),
		!path.IsAbs(parts[0]) && !volumeName.MatchString(parts[0]),
		!path.IsAbs(parts[1]), path.Clean(parts[1]) == "/":
		r.fail(at, "%s is not of the form /host/path:/container/path[:options]", quote(bind))
	case len(parts) == 3 && (!bindOptions.MatchString(parts[2]) || strings.HasSuffix(bind, ",")):
		r.fail(at, "%s is not a list of Docker's bind options, such as ro or rw,rshared", quote(parts[2]))
	}
}
