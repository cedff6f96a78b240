package encryption

import (
	"bytes"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	_ = flag.Set("rapid.checks", "200")
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func secretOf(fill byte) string {
	return base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{fill}, 32))
}

func keyed(kind, name string, fill byte) string {
	return fmt.Sprintf("{%s: {keys: [{name: %s, secret: %s}]}}", kind, name, secretOf(fill))
}

func item(resources string, providers ...string) string {
	return fmt.Sprintf("{resources: [%s], providers: [%s]}", resources, strings.Join(providers, ", "))
}

func configOf(items ...string) string {
	if len(items) == 0 {
		return ""
	}
	return "resources: [" + strings.Join(items, ", ") + "]"
}

const (
	plain  = "{identity: {}}"
	plugin = "{kms: {apiVersion: v2, name: vault, endpoint: 'unix:///kms.sock'}}"
)

func matches(pattern, resource string) bool {
	_, group, _ := strings.Cut(resource, ".")
	return pattern == resource || pattern == "*."+group || pattern == "*.*"
}

// server models an API server apart from the package's own rules: the first matching item wins.
// The first result writes.
func server(config, resource string) []string {
	var doc document
	if err := yaml.Unmarshal([]byte(config), &doc); err != nil {
		panic(err)
	}
	for _, e := range doc.Resources {
		if !slices.ContainsFunc(e.Resources, func(p string) bool { return matches(p, resource) }) {
			continue
		}
		var formats []string
		for _, p := range e.Providers {
			for _, k := range must(p.keyring()) {
				formats = append(formats, k.kind+k.name+k.secret)
			}
		}
		return formats
	}
	return []string{identity}
}

func drawConfig(t *rapid.T) string {
	pool := []string{
		plain, keyed(aescbc, "a", 1), keyed(aescbc, "b", 2), keyed(aesgcm, "a", 3), keyed(secretbox, "c", 4),
	}
	var items []string
	for _, pattern := range []string{"secrets", "configmaps", "deployments.apps", "'*.apps'", "'*.'", "'*.*'"} {
		if rapid.IntRange(0, 2).Draw(t, "listed") == 0 {
			items = append(items,
				item(pattern, rapid.SliceOfNDistinct(rapid.SampledFrom(pool), 1, 3, rapid.ID).Draw(t, pattern)...))
		}
	}
	return configOf(items...)
}

func TestNothingIsEverUnreadable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from, to := drawConfig(t), drawConfig(t)
		stages := must(Transition(from, to))
		if from != to && stages[len(stages)-1].Config != to {
			t.Fatal("the last stage is not the target")
		}
		for _, resource := range []string{
			"secrets", "configmaps", "pods", "deployments.apps", "daemonsets.apps", "jobs.batch",
		} {
			previous := server(from, resource)
			stored := slices.Clone(previous)
			for i, stage := range stages {
				must(parse(stage.Config))
				next := server(stage.Config, resource)
				stored = append(stored, previous[0], next[0])
				for _, format := range stored {
					if !slices.Contains(previous, format) || !slices.Contains(next, format) {
						t.Fatalf("stage %d cannot read %s stored as %s:\n%s", i, resource, format, stage.Config)
					}
				}
				if slices.ContainsFunc(stage.Rewrite, func(p string) bool { return matches(p, resource) }) {
					stored = []string{next[0]}
				}
				previous = next
			}
			if old := server(from, resource)[0]; old != previous[0] && slices.Contains(stored, old) {
				t.Fatalf("%s is still stored the old way", resource)
			}
		}
	})
}

func TestTransitionsTakeNoNeedlessStage(t *testing.T) {
	managed, withKMS := must(Generate()), configOf(item("secrets, configmaps", plugin))
	for name, c := range map[string]struct{ from, to, want string }{
		"nothing":    {managed, managed, ""},
		"enable":     {"", managed, "[][secrets]"},
		"disable":    {managed, "", "[secrets][]"},
		"rotate":     {managed, must(Generate()), "[][secrets][]"},
		"enable KMS": {"", withKMS, "[][configmaps secrets][]"},
		"add a reader": {
			configOf(item("secrets", keyed(aescbc, "a", 1))), configOf(item("secrets", keyed(aescbc, "a", 1), plain)),
			"[]",
		},
		"a KMS timeout": {withKMS, strings.Replace(withKMS, "name:", "timeout: 9s, name:", 1), "[]"},
	} {
		got := ""
		for _, stage := range must(Transition(c.from, c.to)) {
			got += fmt.Sprint(stage.Rewrite)
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestUnsafeTransitionsAreRefused(t *testing.T) {
	for want, c := range map[string][2]string{
		"give the new key a new name": {
			configOf(item("secrets", keyed(aescbc, "a", 1))), configOf(item("'*.*'", keyed(aescbc, "a", 2))),
		},
		"an item of their own": {
			configOf(item("secrets", plugin)), configOf(item("secrets, configmaps", plugin)),
		},
		"running encryption config": {"secret: [" + secretOf(1), ""},
	} {
		_, err := Transition(c[0], c[1])
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secretOf(1)) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
