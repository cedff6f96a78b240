package config

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

//go:embed flags.txt
var flagsText string

// The lists of flags.txt, besides one for each program.
const (
	admissionPlugins = "admission-plugins"
	featureGates     = "feature-gates"
)

// span says that the minors from first to last have a name. For a flag, takes is its type, or - if that is not known.
type span struct {
	first, last int
	takes       string
}

// nameList has the spans of each name.
type nameList map[string][]span

var flagTable = sync.OnceValue(func() map[string]nameList {
	table := map[string]nameList{}
	for line := range strings.Lines(flagsText) {
		var list, name string
		var s span
		if _, err := fmt.Sscanf(line, "%s %s %s %d-%d", &list, &name, &s.takes, &s.first, &s.last); err != nil {
			continue // a comment
		}
		if table[list] == nil {
			table[list] = nameList{}
		}
		table[list][name] = append(table[list][name], s)
	}
	return table
})

func (l nameList) find(name string, minor int) (span, bool) {
	i := slices.IndexFunc(l[name], func(s span) bool { return s.first <= minor && minor <= s.last })
	if i < 0 {
		return span{}, false
	}
	return l[name][i], true
}

func (l nameList) namesIn(minor int) []string {
	return slices.DeleteFunc(sortedKeys(l), func(name string) bool {
		_, ok := l.find(name, minor)
		return !ok
	})
}

// around gives the first minor of those without a name that include this one, and the next that has it. 0 is none.
func (l nameList) around(name string, minor int) (gone, comes int) {
	for _, s := range l[name] {
		if s.last < minor {
			gone = max(gone, s.last+1)
		} else if comes == 0 || s.first < comes {
			comes = s.first
		}
	}
	return gone, comes
}

// expects says what a flag wants, if it cannot read the value.
func (s span) expects(value string) string {
	var want string
	var err error
	switch s.takes {
	case "bool":
		want = "true or false"
		_, err = strconv.ParseBool(value)
	case "int":
		want = "a whole number"
		if _, err = strconv.ParseInt(value, 0, 64); err != nil {
			_, err = strconv.ParseUint(value, 0, 64)
		}
	case "float":
		want = "a number"
		_, err = strconv.ParseFloat(value, 64)
	case "duration":
		want = "a duration with its unit, such as 30s or 2h"
		_, err = time.ParseDuration(value)
	}
	if err == nil {
		return ""
	}
	return want
}
