package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	utilio "k8s.io/utils/io"
)

const (
	fromEnv  = "from_env"
	fromFile = "from_file"
	// referenceMark separates the parts of a reference that stands in a string until ReadSecrets. No value can hold it.
	referenceMark = "\x00"
)

func isReference(text string) bool { return strings.Contains(text, referenceMark) }

// reference reads {from_env: NAME} or {from_file: PATH}.
func (d *decoder) reference(at place) string {
	e := at.value.entries[0]
	if len(at.value.entries) > 1 || e.key != fromEnv && e.key != fromFile || e.value.text == "" {
		d.reject(at, "expected text, {%s: NAME} or {%s: PATH}", fromEnv, fromFile)
		return ""
	}
	if d.rejectsPrivateKey(at.key(e.key)) {
		at.value.rejected = true
		return ""
	}
	return strings.Join([]string{"", e.key, e.value.text, fmt.Sprintf("line %d: %s", at.line, at.path)}, referenceMark)
}

// ReadSecrets fills in every value that the file takes from another file or from the environment.
func (c *Cluster) ReadSecrets() error {
	files, errs := readHostFiles(c.Files)
	others := *c
	others.Files = nil
	read := map[string]string{} // each source once: it may be a pipe, or shared by thousands of nodes
	filled := rewriter{text: func(text string) string {
		parts := strings.Split(text, referenceMark)
		if len(parts) != 4 {
			return text
		}
		before, how, name, where := parts[0], parts[1], parts[2], parts[3]
		content, done := read[how+name]
		if !done {
			var err error
			if content, err = readSecret(how, name); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", where, err))
			}
			read[how+name] = content
		}
		return before + content
	}}.cluster(&others)
	if filled.Files = files; len(errs) > 0 {
		return errors.Join(errs...)
	}
	var r reader
	r.checkPEM(place{}.at("services.etcd"), &filled.Services.Etcd)
	if err := r.report().Err("a secret is not usable"); err != nil {
		return err
	}
	*c = *filled
	return nil
}

// readHostFiles alters no byte, since a file need not be text.
func readHostFiles(listed []File) (files []File, errs []error) {
	files = slices.Clone(listed)
	for i, f := range files {
		parts := strings.Split(f.Content, referenceMark)
		if len(parts) != 4 {
			continue
		}
		how, name, where := parts[1], parts[2], parts[3]
		content, source, err := readSource(how, name)
		switch {
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", where, err))
		case len(content) == 0:
			errs = append(errs, fmt.Errorf("%s: %s is empty or not set", where, source))
		case len(content) > MaxHostFileSize:
			errs = append(errs,
				fmt.Errorf("%s: %s is larger than the limit of %d MiB", where, source, MaxHostFileSize>>20))
		}
		files[i].Content = string(content)
	}
	return files, errs
}

func readSecret(how, name string) (string, error) {
	data, source, err := readSource(how, name)
	if err != nil {
		return "", err
	}
	if how == fromFile {
		if data, err = ToUTF8(data); err != nil {
			return "", fmt.Errorf("%s %w", source, err)
		}
	}
	content := string(data)
	// An editor's final newline is no part of a password, but a PEM block needs its own.
	if line := strings.TrimRight(content, "\r\n"); !strings.Contains(line, "\n") {
		content = line
	}
	switch {
	case content == "":
		return "", fmt.Errorf("%s is empty or not set", source)
	case isReference(content):
		return "", fmt.Errorf("%s is not text", source)
	}
	return content, nil
}

// readSource also names the file or variable, for messages.
func readSource(how, name string) (data []byte, source string, err error) {
	if how == fromEnv {
		return []byte(os.Getenv(name)), "the environment variable " + quote(name), nil
	}
	source = "the file " + quote(name)
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, source, err
		}
		name = filepath.Join(home, rest)
	}
	if data, err = readFile(name); errors.Is(err, utilio.ErrLimitReached) {
		err = fmt.Errorf("%s is larger than the limit of %d MiB", source, MaxFileSize>>20)
	}
	return data, source, err
}

// withBlankSecrets gives a copy in which what ReadSecrets would fill in is empty.
func (c *Cluster) withBlankSecrets() *Cluster {
	return rewriter{text: func(text string) string {
		before, _, _ := strings.Cut(text, referenceMark)
		return before
	}}.cluster(c)
}

// Redacted gives a copy without keys, passwords or any block that may hold them.
func (c *Cluster) Redacted() *Cluster {
	out := rewriter{text: withoutCredentials, dropSecrets: true}.cluster(c)
	for i, include := range out.AddonsInclude {
		out.AddonsInclude[i], _, _ = strings.Cut(include, "?")
	}
	return out
}

func withoutCredentials(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	u, err := url.Parse(text)
	if err != nil || u.User == nil {
		return text
	}
	u.User = nil
	return u.String()
}

// rewriter makes a deep copy of a Cluster, passing every string through text.
type rewriter struct {
	text        func(string) string
	dropSecrets bool
	keepSecrets bool // as they are
}

func (w rewriter) cluster(c *Cluster) *Cluster {
	out := new(Cluster)
	w.copy(reflect.ValueOf(out).Elem(), reflect.ValueOf(*c))
	return out
}

func (w rewriter) copy(out, in reflect.Value) {
	if in.IsZero() {
		return
	}
	switch in.Kind() {
	case reflect.String:
		out.SetString(w.text(in.String()))
	case reflect.Pointer:
		out.Set(w.copyOf(in.Elem()).Addr())
	case reflect.Interface:
		out.Set(w.copyOf(in.Elem()))
	case reflect.Struct:
		for i := range in.NumField() {
			if isSecret := in.Type().Field(i).Tag.Get("rke") != ""; isSecret && w.keepSecrets {
				out.Field(i).Set(in.Field(i))
			} else if !isSecret || !w.dropSecrets {
				w.copy(out.Field(i), in.Field(i))
			}
		}
	case reflect.Slice:
		out.Set(reflect.MakeSlice(in.Type(), in.Len(), in.Len()))
		for i := range in.Len() {
			w.copy(out.Index(i), in.Index(i))
		}
	case reflect.Map:
		out.Set(reflect.MakeMapWithSize(in.Type(), in.Len()))
		for name, item := range in.Seq2() {
			if !w.dropSecrets || !secretName.MatchString(name.String()) {
				out.SetMapIndex(name, w.copyOf(item))
			}
		}
	default:
		out.Set(in)
	}
}

func (w rewriter) copyOf(in reflect.Value) reflect.Value {
	out := reflect.New(in.Type()).Elem()
	w.copy(out, in)
	return out
}
