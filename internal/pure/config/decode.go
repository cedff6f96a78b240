package config

import (
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// field is one key of a block.
type field struct {
	key     string
	index   []int
	typ     reflect.Type
	secrecy string // the rke tag
}

const (
	secret     = "secret"
	private    = "private"
	helmValues = "values"
)

func fieldsOf(t reflect.Type) []field {
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		if !f.Anonymous && f.Tag.Get("yaml") != "-" {
			fields = append(fields, field{f.Tag.Get("yaml"), f.Index, f.Type, f.Tag.Get("rke")})
		}
	}
	return fields
}

// decoder fills a Cluster from a value, going on past every fault.
type decoder struct {
	*reader
	fields map[reflect.Type][]field
	keys   []key // the whole tree, for hints
}

func (d *decoder) decode(at place, out reflect.Value, secrecy string) {
	if at.value.kind == null || at.value.kind == scalar && at.value.text == "" && out.Kind() != reflect.Interface {
		return
	}
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		d.decode(at, out.Elem(), secrecy)
	case reflect.Struct:
		d.block(at, out)
	case reflect.Map:
		d.dictionary(at, out, secrecy)
	case reflect.Slice:
		d.list(at, out, secrecy)
	case reflect.Interface:
		out.Set(reflect.ValueOf(d.untyped(at, secrecy)))
	case reflect.String:
		out.SetString(d.text(at, secrecy))
	default:
		d.scalar(at, out)
	}
}

// expect reports a value of another kind. It never quotes the value, which may be a secret.
func (d *decoder) expect(at place, want kind, what string) bool {
	if at.value.kind == want {
		return true
	}
	if at.written() {
		found := map[kind]string{scalar: "a single value", list: "a list", mapping: "a block of keys"}
		if strings.Contains(at.value.text, "\u00A0") {
			found[scalar] += "; replace the no-break spaces here with plain ones"
		}
		d.reject(at, "expected %s, but found %s", what, found[at.value.kind])
	}
	return false
}

func (d *decoder) reject(at place, format string, args ...any) {
	d.fail(at, format, args...)
	at.value.rejected = true
}

const aBlock = "a block of `key: value` lines"

func (d *decoder) block(at place, out reflect.Value) {
	if !d.expect(at, mapping, aBlock) {
		return
	}
	fields, ok := d.fields[out.Type()]
	if !ok {
		fields = fieldsOf(out.Type())
		d.fields[out.Type()] = fields
	}
	for _, e := range at.value.entries {
		if i := slices.IndexFunc(fields, func(f field) bool { return f.key == e.key }); i >= 0 {
			d.decode(at.key(e.key), out.FieldByIndex(fields[i].index), fields[i].secrecy)
		} else if holdsAnchor := at.path == "" && e.value.source.Anchor != ""; !holdsAnchor {
			d.unknownKey(at, e, fields)
		}
	}
}

func (d *decoder) dictionary(at place, out reflect.Value, secrecy string) {
	if !d.expect(at, mapping, aBlock) || !at.written() {
		return
	}
	out.Set(reflect.MakeMapWithSize(out.Type(), len(at.value.entries)))
	for _, e := range at.value.entries {
		item := reflect.New(out.Type().Elem()).Elem()
		d.decode(at.key(e.key), item, secrecy)
		out.SetMapIndex(reflect.ValueOf(e.key), item)
	}
}

func (d *decoder) list(at place, out reflect.Value, secrecy string) {
	v := at.value
	if v.kind == scalar && out.Type().Elem().Kind() == reflect.String {
		lone := *v
		v.kind, v.items = list, []*value{&lone}
	}
	if !d.expect(at, list, "a list, with `- ` before each entry") {
		return
	}
	v.items = slices.DeleteFunc(v.items, func(item *value) bool { return item.kind == null })
	if len(v.items) == 0 {
		return
	}
	out.Set(reflect.MakeSlice(out.Type(), len(v.items), len(v.items)))
	for i := range v.items {
		d.decode(at.item(i), out.Index(i), secrecy)
	}
}

// text keeps a scalar as it was written, so that 1.10 and 0755 survive.
func (d *decoder) text(at place, secrecy string) string {
	switch v := at.value; {
	case secrecy == secret && v.kind == mapping && at.written():
		return d.reference(at)
	case secrecy == private && len(v.entries) == 1: // `- NAME: value` in extra_env
		name := v.entries[0].key
		return name + "=" + d.text(at.key(name), secret)
	case secrecy == "" && d.rejectsPrivateKey(at):
	case d.expect(at, scalar, "a single value (in quotes if it holds `: ` or brackets)"):
		if strings.HasPrefix(v.text, "“") || strings.HasPrefix(v.text, "‘") {
			d.warn(at, "curly quotes are part of the value; use straight ones, or none")
		}
		return v.text
	}
	return ""
}

func (d *decoder) scalar(at place, out reflect.Value) {
	if !d.expect(at, scalar, "a single value") {
		return
	}
	text := strings.TrimSpace(at.value.text)
	switch out.Kind() {
	case reflect.Bool:
		b, ok := parseBool(text)
		if !ok {
			d.reject(at, "expected true or false, but found %s", quote(text))
		}
		out.SetBool(b)
	case reflect.Float64:
		f, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			d.reject(at, "expected a number, but found %s", quote(text))
			return
		}
		out.SetFloat(f)
	default:
		n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 0, 32)
		if err != nil {
			d.reject(at, "expected a whole number without a unit, up to %d, but found %s", math.MaxInt32, quote(text))
			return
		}
		out.SetInt(n)
	}
}

func parseBool(text string) (b, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on":
		return true, true
	case "false", "no", "n", "off":
		return false, true
	}
	return false, false
}

var secretName = regexp.MustCompile(`(?i)(password|secret|token|ticket-key)$`)

// untyped reads a block whose keys are another program's, into the types that JSON has.
func (d *decoder) untyped(at place, secrecy string) any {
	switch v := at.value; v.kind {
	case scalar:
		if secrecy == "" && d.rejectsPrivateKey(at) {
			return ""
		}
		return typedScalar(at, secrecy)
	case list:
		items := make([]any, len(v.items))
		for i := range items {
			items[i] = d.untyped(at.item(i), secrecy)
		}
		return items
	case mapping:
		if (secrecy == private || secrecy == helmValues) && (v.index[fromEnv] != nil || v.index[fromFile] != nil) {
			return d.reference(at)
		}
		m := make(map[string]any, len(v.entries))
		for _, e := range v.entries {
			m[e.key] = d.untyped(at.key(e.key), secrecy)
		}
		return m
	}
	return nil
}

func typedScalar(at place, secrecy string) any {
	text := at.value.text
	if at.value.source.Style != 0 || secrecy == private && secretName.MatchString(at.path) {
		return text
	}
	if b, ok := parseBool(text); ok {
		return b
	}
	// Among credentials, what looks like a number is one only if nothing is lost: an ID may begin with a zero.
	if n, err := strconv.ParseInt(text, 0, 64); err == nil && (secrecy != private || strconv.FormatInt(n, 10) == text) {
		return n
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && at.value.source.ShortTag() == "!!float" &&
		(secrecy != private || strconv.FormatFloat(f, 'f', -1, 64) == text) && !math.IsNaN(f) && !math.IsInf(f, 0) {
		return f
	}
	return text
}
