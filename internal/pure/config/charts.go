package config

import (
	"cmp"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	maxCharts = 100
	// maxReleaseName is Helm's limit.
	maxReleaseName = 53
	ociScheme      = "oci://"
)

// Chart is a Helm release that rke looks after.
type Chart struct {
	Name      string `yaml:"name" json:"name,omitempty"`
	Namespace string `yaml:"namespace" json:"namespace,omitempty"`
	// Chart is a path, an OCI reference, or a name in Repo.
	Chart       string         `yaml:"chart" json:"chart,omitempty"`
	Repo        string         `yaml:"repo" json:"repo,omitempty"`
	Version     string         `yaml:"version" json:"version,omitempty"`
	User        string         `yaml:"user" json:"user,omitempty" rke:"secret"`
	Password    string         `yaml:"password" json:"password,omitempty" rke:"secret"`
	PlainHTTP   bool           `yaml:"plain_http" json:"plainHttp,omitempty"`
	Values      map[string]any `yaml:"values" json:"values,omitempty" rke:"values"`
	ValuesFiles []string       `yaml:"values_files" json:"valuesFiles,omitempty"`
	Timeout     string         `yaml:"timeout" json:"timeout,omitempty"`
	Bootstrap   bool           `yaml:"bootstrap" json:"bootstrap,omitempty"`

	// Referenced repeats the Values that come from a file or a variable, which are secrets whatever their keys.
	Referenced []string `yaml:"-" json:"-" rke:"secret"`
}

// ID is the release as "namespace/name".
func (c Chart) ID() string { return c.Namespace + "/" + c.Name }

// OCI gives the reference without its scheme, if the chart is in a registry.
func (c Chart) OCI() (ref string, ok bool) { return strings.CutPrefix(c.Chart, ociScheme) }

// IsLocal reports whether Chart is a directory or an archive.
func (c Chart) IsLocal() bool { return c.Repo == "" && !strings.HasPrefix(c.Chart, ociScheme) }

// Patience is Timeout, or 0 if the file is silent.
func (c Chart) Patience() time.Duration {
	timeout, _ := time.ParseDuration(c.Timeout) // it has been checked
	return timeout
}

func (r *reader) checkCharts(at place, charts []Chart) {
	if len(charts) > maxCharts {
		r.fail(at, "%d charts are more than the limit of %d", len(charts), maxCharts)
		return
	}
	for i := range charts {
		here, c := at.item(i), &charts[i]
		if here.value.rejected {
			continue
		}
		r.checkChartKeys(here)
		r.checkRelease(here, c)
		r.checkChartSource(here, c)
		r.checkDuration(here.key("timeout"), c.Timeout, time.Second)
		c.Referenced = referencesIn(c.Values)
		if j := slices.IndexFunc(charts[:i], func(other Chart) bool { return other.ID() == c.ID() }); j >= 0 {
			r.fail(here.key("name"), "the chart on line %d has the same name and namespace", at.item(j).line)
		}
	}
}

// checkChartKeys refuses a slip that would install a chart without its values.
func (r *reader) checkChartKeys(at place) {
	var known []string
	for _, f := range fieldsOf(reflect.TypeFor[Chart]()) {
		known = append(known, f.key)
	}
	for _, e := range at.value.entries {
		if !slices.Contains(known, e.key) {
			r.fail(at.key(e.key), "is not one of %s; the chart's own settings go under values",
				strings.Join(known, ", "))
		}
	}
	for _, key := range []string{fromFile, fromEnv} {
		if here := at.key("values").key(key); here.written() {
			r.fail(here, "fills in one value; list a file of values under values_files")
		}
	}
}

func (r *reader) checkRelease(at place, c *Chart) {
	if r.checkObjectName(at.key("name"), c.Name); c.Name == "" || len(c.Name) > maxReleaseName {
		r.fail(at.key("name"), "must be the release's name, of at most %d characters", maxReleaseName)
	}
	if c.Namespace = cmp.Or(c.Namespace, "default"); len(validation.IsDNS1123Label(c.Namespace)) > 0 {
		r.fail(at.key("namespace"), "%s is not a valid name: use lower-case letters, digits and -", quote(c.Namespace))
	}
}

func (r *reader) checkChartSource(at place, c *Chart) {
	ref, isOCI := c.OCI()
	switch {
	case c.Chart == "" || hasControl(c.Chart) || !isOCI && strings.Contains(c.Chart, "://"):
		r.fail(at.key("chart"), "expected a directory, an archive, an oci:// reference, or a name with repo beside it")
	case isOCI && c.Repo != "", strings.HasPrefix(c.Repo, ociScheme):
		r.fail(at.key("repo"), "is not for a registry: write the whole oci:// reference in chart, and no repo")
	case isOCI:
		r.checkOCIChart(at, ref, c)
	case c.Repo != "":
		if !isWebURL(c.Repo) || withoutCredentials(c.Repo) != c.Repo || strings.Contains(c.Repo, "?") {
			r.fail(at.key("repo"), "expected an http or https URL without a login; that goes in user and password")
		} else if strings.Contains(c.Chart, "/") {
			r.fail(at.key("chart"), "with repo, it is the chart's name alone: %s", quote(path.Base(c.Chart)))
		}
	case c.User+c.Password != "":
		r.warn(at.key("chart"), "is a path, so user and password have no effect")
	}
	if c.PlainHTTP && !isOCI {
		r.warn(at.key("plain_http"), "has an effect only on an oci:// chart")
	}
	_, err := semver.StrictNewVersion(strings.TrimPrefix(c.Version, "v"))
	if err != nil && (c.Version != "" || !c.IsLocal()) {
		r.fail(at.key("version"), "must be one exact version, such as 1.2.3, so that every run installs the same")
	}
}

// checkOCIChart reads a tag as the version.
func (r *reader) checkOCIChart(at place, ref string, c *Chart) {
	named, err := reference.ParseNamed(ref)
	if err != nil {
		r.fail(at.key("chart"), "expected oci://REGISTRY/PATH, in lower case and without a login")
	} else if tagged, ok := named.(reference.Tagged); ok {
		// A tag cannot hold the + of a version.
		version := strings.ReplaceAll(tagged.Tag(), "_", "+")
		if c.Version = cmp.Or(c.Version, version); c.Version != version {
			r.fail(at.key("version"), "differs from the tag in chart; leave one of them out")
		}
	}
}

func referencesIn(values any) (found []string) {
	switch v := values.(type) {
	case string:
		if isReference(v) {
			return []string{v}
		}
	case []any:
		for _, item := range v {
			found = append(found, referencesIn(item)...)
		}
	case map[string]any:
		for _, key := range sortedKeys(v) {
			found = append(found, referencesIn(v[key])...)
		}
	}
	return found
}
