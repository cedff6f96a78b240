package config

import (
	"errors"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// KeyError is how another package blames a key of cluster.yml.
type KeyError struct {
	Key  string // such as services.etcd.extra_args.data-dir, or addons_include[2]
	Line int    // within the key's text, from 1; 0 for the key as a whole
	Err  error
}

func (e *KeyError) Error() string { return e.Key + ": " + e.Err.Error() }
func (e *KeyError) Unwrap() error { return e.Err }

// failWith reports each of the errors that err joins.
func (r *reader) failWith(root place, err error) {
	var blamed *KeyError
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			r.failWith(root, each)
		}
	} else if errors.As(err, &blamed) {
		at := root.follow(blamed.Key)
		// Only a literal block keeps its lines as the file has them.
		if at.value != nil && blamed.Line > 0 && at.value.source.Style&yaml.LiteralStyle != 0 {
			at.line = at.value.source.Line + blamed.Line
		}
		r.fail(at, "%v", blamed.Err)
	} else if err != nil {
		r.fail(place{}, "%v", err)
	}
}

// follow is at for a path that may also have indexes, such as rules[0].level.
func (p place) follow(path string) place {
	for name := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '.' || c == '[' }) {
		if i, err := strconv.Atoi(strings.TrimSuffix(name, "]")); err == nil && strings.HasSuffix(name, "]") {
			p = p.item(i)
		} else {
			p = p.key(name)
		}
	}
	return p
}
