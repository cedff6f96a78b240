package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Problem is one thing wrong with a file. Line is 0 if it belongs to no line.
type Problem struct {
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// At gives the problem in the form that editors follow: file:line: message.
func (p Problem) At(path string) string {
	if p.Line == 0 {
		return path + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", path, p.Line, p.Message)
}

// Report lists a file's problems in line order. Errors make it unusable; warnings do not.
type Report struct {
	Errors   []Problem `json:"errors"`
	Warnings []Problem `json:"warnings"`
}

// Err gives all the errors as one, a line for each, or nil if there are none.
func (r Report) Err(path string) error {
	var errs []error
	for _, p := range r.Errors {
		errs = append(errs, errors.New(p.At(path)))
	}
	return errors.Join(errs...)
}

var (
	// aboutComponents matches the errors at keys that say what runs, not how hosts are reached or where data lies.
	aboutComponents = regexp.MustCompile(`^(kubernetes_version|cloud_provider|network|dns|ingress|monitoring|` +
		`addons\w*|upgrade_strategy|authentication|authorization|` +
		`services\.(kube-api|kube-controller|scheduler|kubeproxy|(kubelet|etcd)\.extra_args\w*))[.:\[]`)
	aboutDirectories = regexp.MustCompile(`^services\.(kubelet|etcd)\.extra_args\w*(:|\.(root|data|wal)-dir)`)
)

// Lenient turns into warnings the errors that do not matter to a command that starts no component.
func (r Report) Lenient() Report {
	lenient := Report{Warnings: slices.Clone(r.Warnings)}
	for _, p := range r.Errors {
		if aboutComponents.MatchString(p.Message) && !aboutDirectories.MatchString(p.Message) {
			lenient.Warnings = append(lenient.Warnings, p)
		} else {
			lenient.Errors = append(lenient.Errors, p)
		}
	}
	return lenient
}

// problems gathers one list of a Report. An alias repeats its anchor's faults, so each is kept once.
type problems struct {
	list      []Problem
	seen      map[Problem]bool
	truncated bool
}

func (ps *problems) isFull() bool { return len(ps.list) >= maxProblems }

func (ps *problems) add(line int, format string, args ...any) {
	if ps.isFull() {
		ps.truncated = true
		return
	}
	p := Problem{line, fmt.Sprintf(format, args...)}
	if ps.seen == nil {
		ps.seen = map[Problem]bool{}
	}
	if !ps.seen[p] {
		ps.seen[p] = true
		ps.list = append(ps.list, p)
	}
}

func (ps *problems) sorted() []Problem {
	slices.SortStableFunc(ps.list, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	if ps.truncated {
		return append(ps.list, Problem{0, fmt.Sprintf("there are more problems; only %d are listed", maxProblems)})
	}
	return ps.list
}

// reader holds what has been found wrong with a file so far.
type reader struct {
	errors, warnings problems
	unknown          []UnknownKey
	replaced         map[string]int
	// faultyNodes silences the checks of the nodes as a whole: a role that seems missing may only be misspelt.
	faultyNodes bool
}

// report leaves out a warning that a later check made an error.
func (r *reader) report() Report {
	warnings := slices.DeleteFunc(r.warnings.sorted(), func(p Problem) bool { return r.errors.seen[p] })
	return Report{r.errors.sorted(), warnings}
}

// fail reports an error, unless the value at that place already has one for being of the wrong type.
func (r *reader) fail(at place, format string, args ...any) {
	if at.value == nil || !at.value.rejected {
		r.errors.add(at.line, "%s%s", at.prefix(), fmt.Sprintf(format, args...))
	}
}

func (r *reader) warn(at place, format string, args ...any) {
	r.warnings.add(at.line, "%s%s", at.prefix(), fmt.Sprintf(format, args...))
}

// place is a spot in the file. If nothing is written there, value is nil and line is that of the nearest parent.
type place struct {
	path  string
	line  int
	value *value
}

func (p place) prefix() string {
	if p.path == "" {
		return ""
	}
	return p.path + ": "
}

func (p place) key(name string) place {
	child := place{path: printable(name), line: p.line}
	if p.path != "" {
		child.path = p.path + "." + child.path
	}
	if p.value != nil {
		if e := p.value.index[name]; e != nil {
			child.line, child.value = e.line, e.value
		}
	}
	return child
}

// at follows a dotted path of keys.
func (p place) at(path string) place {
	for name := range strings.SplitSeq(path, ".") {
		p = p.key(name)
	}
	return p
}

func (p place) item(i int) place {
	child := place{path: p.path + "[" + strconv.Itoa(i) + "]", line: p.line}
	if p.value != nil && i < len(p.value.items) {
		child.value = p.value.items[i]
		child.line = child.value.line
	}
	return child
}

// written reports whether the file has more at this place than the blanks that RKE1's `rke config` wrote.
func (p place) written() bool {
	return p.value != nil && (p.value.text != "" || len(p.value.items)+len(p.value.entries) > 0)
}

// quote makes a user's text safe and short enough for a message.
func quote(text string) string {
	const longest = 80
	if HoldsPrivateKey(text) {
		return "(a private key)"
	}
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return strconv.Quote(text)
}

// printable is quote, without the marks where the text needs none.
func printable(text string) string {
	if q := quote(text); text == "" || q[1:len(q)-1] != text {
		return q
	}
	return text
}
