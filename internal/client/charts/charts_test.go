package charts

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"reflect"
	"regexp"
	"strings"
	"testing"

	v2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"rke/internal/pure/config"
)

// inDirectory has the chart ./web, of version 2.0.0, beside these files.
func inDirectory(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	all := map[string]string{"web/Chart.yaml": "{apiVersion: v2, name: web, version: 2.0.0, kubeVersion: '>=1.30.0'}"}
	maps.Copy(all, files)
	for name, text := range all {
		if err := errors.Join(os.MkdirAll(path.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

func load(entry string) (*Chart, error) {
	file, report := config.Parse([]byte("nodes: [{address: a.test, user: u, role: [etcd, controlplane, worker]}]\n" +
		"charts: [{name: web, " + entry + "}]"))
	if err := cmp.Or(report.Err("cluster.yml"), file.ReadSecrets()); err != nil {
		return nil, err
	}
	all, err := Load(file, nil)
	return all[0], err
}

func mustLoad(t *testing.T, entry string) *Chart {
	t.Helper()
	c, err := load(entry)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestInlineValuesMeanWhatTheyWouldInAFile(t *testing.T) {
	const values = `{createSecret: true, automountToken: false, a: yes, b: "yes", c: 1.10, d: 0644, e: null, f: "", ` +
		`g: [], h: {}, i: 10000000, j: [{k: 0}], password: 1234}`
	inDirectory(t, map[string]string{"values.yml": "\uFEFF" + values + "\r\n"})
	inline, file := mustLoad(t, "chart: web, values: "+values), mustLoad(t, "chart: web, values_files: [values.yml]")
	if !reflect.DeepEqual(inline.values, file.values) {
		t.Errorf("inline: %v\nin a file: %v", inline.values, file.values)
	}
}

func TestBadEntriesAreRefused(t *testing.T) {
	inDirectory(t, map[string]string{
		"bad.yml": "a: b\nc: *hunter2", "list.yml": "- hunter2",
		"empty.yml": "\n", "env.yml": "a: [{b: {from_env: B}}]",
	})
	for entry, want := range map[string]string{
		"chart: absent":                                                "add repo and version",
		"chart: web, version: 1.0.0":                                   "it has version 2.0.0",
		"chart: web, valuse: {a: b}":                                   "is not one of",
		"chart: web, values: {from_file: a.yml}":                       "values_files",
		"chart: web, values_files: [absent.yml]":                       "absent.yml: no such file",
		"chart: web, values_files: [empty.yml]":                        "it is empty",
		"chart: web, values_files: [env.yml]":                          "only in cluster.yml",
		"chart: web, values_files: [bad.yml]":                          "not valid YAML",
		"chart: web, values_files: [list.yml]":                         "not valid YAML",
		"chart: 'oci://a.test/web'":                                    "one exact version",
		"chart: 'oci://a.test/web', version: ^1.2.0":                   "one exact version",
		"chart: 'oci://a.test/web:1.0.0', version: 2.0.0":              "differs from the tag",
		"chart: 'oci://u:hunter2@a.test/web', version: 1.0.0":          "without a login",
		"chart: web, repo: 'https://u:hunter2@a.test', version: 1.0.0": "without a login",
		"chart: shop/web, repo: 'https://a.test', version: 1.0.0":      "name alone",
	} {
		if _, err := load(entry); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(),
			"hunter2") {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}

func TestErrorsQuoteNamesAndNoOtherValue(t *testing.T) {
	inDirectory(t, map[string]string{
		"web/templates/a.yaml": `{{ fail (printf "%v and %s" .Values (b64enc .Values.dsn)) }}`,
		"values.yml":           "{dsn: hunter2-a, pin: 90817263, image: shop/web}",
	})
	t.Setenv("NAME", "hunter2-b")
	c := mustLoad(t, "chart: web, values_files: [values.yml], values: {name: {from_env: NAME}, list: [hunter2-c]}")
	_, err := c.Render(t.Context(), "v1.34.3", false)
	if text := fmt.Sprint(err); regexp.MustCompile(`hunter2|aHVudGVy|817263`).MatchString(text) ||
		!strings.Contains(text, "shop/web") {
		t.Errorf("the error is %v", err)
	}
	if err := c.Check(t.Context(), "v1.29.4"); err == nil || !strings.Contains(err.Error(),
		"needs Kubernetes >=1.30.0") {
		t.Errorf("on 1.29: %v", err)
	}
}

func TestDifferences(t *testing.T) {
	inDirectory(t, nil)
	c := mustLoad(t, "chart: web, values: {a: {b: 1, c: x}}")
	for name, test := range map[string]struct {
		edit         func(*release.Release)
		change, loss string
	}{
		"none": {edit: func(*release.Release) {}},
		"files": {func(r *release.Release) { r.Labels[sourceLabel] = "other" },
			"the chart's files or its address changed", ""},
		"values": {
			func(r *release.Release) {
				r.Config = map[string]any{"a": map[string]any{"b": 2}, "d": map[string]any{"e": 1}}
			},
			"values changed: a.b; values added: a.c; values removed: d.e", "",
		},
		"an old checkout": {
			func(r *release.Release) { r.Chart.Metadata.Version = "v2.1.0" },
			"version v2.1.0 back to 2.0.0", "version v2.1.0 back to 2.0.0",
		},
		"another chart": {
			func(r *release.Release) { r.Labels[sourceLabel], r.Chart.Metadata.Name = "other", "db" },
			"chart db 2.0.0 to web 2.0.0", "chart db 2.0.0 to web 2.0.0",
		},
		"by hand": {
			func(r *release.Release) { r.Labels, r.Config["d"] = nil, 1 },
			"it was installed by hand; values removed: d", "values removed: d",
		},
		"killed": {
			func(r *release.Release) {
				r.Info.Status = common.StatusPendingUpgrade
				*r = *failedIfPending(r).(*release.Release)
			},
			"revision 3 failed or is unfinished", "",
		},
	} {
		last := &release.Release{
			Version: 3, Info: &release.Info{Status: common.StatusDeployed}, Config: plain(c.values),
			Chart:  &v2.Chart{Metadata: &v2.Metadata{Name: "web", Version: "2.0.0"}},
			Labels: map[string]string{sourceLabel: c.source},
		}
		test.edit(last)
		if change, loss := c.differences(last, nil); change != test.change || loss != test.loss {
			t.Errorf("%s: got %q with the loss %q", name, change, loss)
		}
	}
}
