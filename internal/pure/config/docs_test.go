package config

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the table of keys in docs/cluster-yml.md")

func allKeys() []key { return keysUnder("", reflect.TypeFor[Cluster]()) }

// keyTable has a row for each key, but none inside a block that has no effect or whose keys its own row lists.
func keyTable() string {
	var table strings.Builder
	notes, choices := keyNotes(), keyChoices()
	done := map[string]bool{}
	closed := "\x00"
	for _, k := range allKeys() {
		path, inner, why := k.sharedPath(), blockOf(k.typ), whyRetired(k.path())
		if done[path] || strings.HasPrefix(path, closed+".") || strings.HasPrefix(path, closed+"[]") {
			continue
		}
		done[path] = true
		status, note := string(ClassOf(k.path())), notes[path]
		switch {
		case why != "":
			status, note, closed = "no effect", why, path
		case inner == reflect.TypeFor[Toleration]() || inner == reflect.TypeFor[UpdateStrategy]():
			var names []string
			for _, f := range fieldsOf(inner) {
				names = append(names, f.key)
			}
			note, closed = "Keys: `"+strings.Join(names, "`, `")+"`.", path
		case inner != nil && note == "":
			continue
		case k.secrecy != "":
			status += ", secret"
		case choices[path] != nil:
			note = strings.TrimSpace("`" + strings.Join(choices[path], "`, `") + "`. " + note)
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s |\n", path, status, note)
	}
	return table.String()
}

func TestManualListsEveryKey(t *testing.T) {
	const manual, header = "../../../docs/cluster-yml.md", "| Key | Status | Notes |\n|---|---|---|\n"
	text, err := os.ReadFile(manual)
	if err != nil {
		t.Fatal(err)
	}
	prose, table, _ := strings.Cut(string(text), header)
	if *update {
		table = keyTable()
		if err := os.WriteFile(manual, []byte(prose+header+table), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(table, keyTable()); diff != "" {
		t.Errorf("run `go test ./internal/pure/config -update`:\n%s", diff)
	}
	_, example, _ := strings.Cut(prose, "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	clean(t, oneNode+example)
}

func TestNotesAndChoicesNameRealKeys(t *testing.T) {
	for _, path := range append(sortedKeys(keyNotes()), sortedKeys(keyChoices())...) {
		if !slices.ContainsFunc(allKeys(), func(k key) bool { return k.sharedPath() == path }) {
			t.Errorf("%s is no key", path)
		}
	}
}

// fileSetting writes a sound file in which one key is set.
func fileSetting(t *testing.T, path string, setting any) string {
	t.Helper()
	file := map[string]any{
		"nodes": []any{map[string]any{"address": "a", "user": "u", "role": []any{"etcd", "controlplane", "worker"}}},
	}
	block, names := file, strings.Split(path, ".")
	for _, name := range names[:len(names)-1] {
		name, isList := strings.CutSuffix(name, "[]")
		inner := map[string]any{}
		switch existing, _ := block[name].([]any); {
		case existing != nil:
			inner = existing[0].(map[string]any)
		case isList:
			block[name] = []any{inner}
		default:
			block[name] = inner
		}
		block = inner
	}
	block[names[len(names)-1]] = setting
	text, err := json.Marshal(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryKeyWithNoEffectSaysSo(t *testing.T) {
	settings := map[reflect.Kind]any{
		reflect.String: "x", reflect.Bool: true, reflect.Pointer: true, reflect.Slice: []string{"x"},
		reflect.Map: map[string]any{"x": "x"}, reflect.Struct: map[string]any{"x": "x"},
	}
	for _, k := range allKeys() {
		if why := whyRetired(k.path()); why != "" {
			_, report := Parse([]byte(fileSetting(t, k.path(), settings[k.typ.Kind()])))
			if !mentions(report.Warnings, 1, why) {
				t.Errorf("%s: got %v", k.path(), report)
			}
		}
	}
}

func TestEveryChoiceIsAccepted(t *testing.T) {
	for path, choices := range keyChoices() {
		for _, choice := range choices {
			_, report := Parse([]byte(fileSetting(t, path, choice)))
			if mentions(report.Errors, 1, "is not one of") || mentions(report.Warnings, 1, quote(choice)) {
				t.Errorf("%s: %s: got %v", path, choice, report)
			}
		}
	}
}

func TestSchemaHasEveryKey(t *testing.T) {
	type block struct {
		Properties map[string]*block
		Items      *block
		Deprecated bool
	}
	var root block
	if err := json.Unmarshal(Schema(), &root); err != nil {
		t.Fatal(err)
	}
	for _, k := range allKeys() {
		b := &root
		for name := range strings.SplitSeq(k.path(), ".") {
			name, isList := strings.CutSuffix(name, "[]")
			if b = b.Properties[name]; b == nil {
				t.Fatalf("%s is missing", k.path())
			}
			if isList {
				b = b.Items
			}
		}
		if b.Deprecated != (whyRetired(k.path()) != "") {
			t.Errorf("%s: deprecated is %t", k.path(), b.Deprecated)
		}
	}
}

func TestExampleIsClean(t *testing.T) {
	data, err := os.ReadFile("../../../cluster.yml.example")
	if err != nil {
		t.Fatal(err)
	}
	if c := clean(t, string(data)); c.KubernetesVersion != DefaultKubernetes {
		t.Errorf("the example has %s, not the default version", c.KubernetesVersion)
	}
	// The settings that are commented out must be sound too.
	var all []string
	for line := range strings.Lines(string(data)) {
		indent, rest, _ := strings.Cut(line, "# ")
		if word, _, isKey := strings.Cut(strings.TrimLeft(rest, " -"), ":"); isKey && !strings.Contains(word, " ") {
			line = indent + rest
		}
		all = append(all, line)
	}
	if c := clean(t, strings.Join(all, "")); c.S3() == nil || c.APIEndpoint == "" || len(c.PrivateRegistries) != 1 {
		t.Errorf("a commented setting was not read: %+v", c)
	}
}
