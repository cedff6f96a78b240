// Package charts looks after Helm releases, with Helm's own library.
package charts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/action"
	helmchart "helm.sh/helm/v4/pkg/chart"
	chartvalues "helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/kube"

	"rke/internal/client/downloads"
	"rke/internal/pure/config"
	"rke/internal/tools/redact"
	"rke/services"
	"rke/templates"
)

func init() {
	// Helm logs through the global loggers, and quotes values there.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	// So that the helm command and rke do not fight over fields.
	kube.ManagedFieldsManager = "helm"
}

// Chart is an entry of `charts` with its values. It is safe for concurrent use.
type Chart struct {
	config.Chart
	// chartName is what its Chart.yaml calls it, and source a digest of where it is from or what it holds.
	chartName, source string
	values            map[string]any
	filter            redact.Filter
	store             *downloads.Store

	mu    sync.Mutex
	files []*archive.BufferedFile // nil until it is downloaded
}

// Load reads the local charts and the files of values. It downloads nothing. Its errors are config.KeyErrors.
func Load(c *config.Cluster, store *downloads.Store) (all []*Chart, _ error) {
	var errs []error
	for i, listed := range c.Charts {
		wanted := &Chart{Chart: listed, store: store}
		if ref, isOCI := listed.OCI(); isOCI && listed.User == "" {
			wanted.User, wanted.Password = services.LoginFor(c, ref)
		}
		blame := func(key string, err error) {
			if err != nil {
				errs = append(errs, &config.KeyError{Key: fmt.Sprintf("charts[%d].%s", i, key), Err: err})
			}
		}
		blame("values_files", wanted.readValues())
		blame("chart", wanted.identify())
		all = append(all, wanted)
	}
	return all, errors.Join(errs...)
}

func (c *Chart) identify() error {
	if !c.IsLocal() {
		c.chartName, c.source = path.Base(c.repository()), templates.Digest(c.origin())
		return nil
	}
	if _, err := os.Stat(c.Chart.Chart); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no directory or archive %s; for a chart in a repository, add repo and version",
			c.Chart.Chart)
	}
	loaded, err := loader.Load(c.Chart.Chart)
	if err == nil {
		c.chartName, c.Version = loaded.Name(), cmp.Or(c.Version, loaded.Metadata.Version)
		err = c.accept(loaded)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.Chart.Chart, err)
	}
	content := map[string][]byte{}
	for _, file := range c.files {
		content[file.Name] = file.Data
	}
	c.source = templates.Digest(content)
	return nil
}

func (c *Chart) accept(loaded *chart.Chart) error {
	var needs []helmchart.Dependency
	for _, dependency := range loaded.Metadata.Dependencies {
		needs = append(needs, dependency)
	}
	if err := action.CheckDependencies(loaded, needs); err != nil {
		return fmt.Errorf("%w; run `helm dependency build` on it", err)
	}
	switch {
	case !sameVersion(loaded.Metadata.Version, c.Version):
		return fmt.Errorf("it has version %s, and cluster.yml says %s", loaded.Metadata.Version, c.Version)
	case loaded.Metadata.Type == "library":
		return errors.New("a library chart cannot be installed")
	}
	for _, file := range loaded.Raw {
		c.files = append(c.files, &archive.BufferedFile{Name: file.Name, ModTime: file.ModTime, Data: file.Data})
	}
	return nil
}

func sameVersion(a, b string) bool { return strings.TrimPrefix(a, "v") == strings.TrimPrefix(b, "v") }

// open gives the chart and its values afresh, since Helm changes both. It downloads the chart once.
func (c *Chart) open(ctx context.Context) (*chart.Chart, map[string]any, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.files == nil {
		if err := c.download(ctx); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", c.origin(), err)
		}
	}
	loaded, err := loader.LoadFiles(c.files)
	return loaded, plain(c.values), err
}

// Check downloads the chart, and finds what Helm would refuse of it on any cluster of this version.
func (c *Chart) Check(ctx context.Context, kubernetes string) error {
	err := c.check(ctx, kubernetes)
	if err != nil {
		err = fmt.Errorf("chart %s: %w", c.ID(), c.redacted(err))
	}
	return err
}

func (c *Chart) check(ctx context.Context, kubernetes string) error {
	loaded, values, err := c.open(ctx)
	if err != nil {
		return err
	}
	if needs := loaded.Metadata.KubeVersion; needs != "" && !chartutil.IsCompatibleRange(needs, kubernetes) {
		return fmt.Errorf("version %s needs Kubernetes %s, not %s", c.Version, needs, kubernetes)
	}
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return err
	}
	merged, err := chartvalues.CoalesceValues(loaded, values)
	if err == nil {
		err = chartvalues.ValidateAgainstSchema(loaded, merged)
	}
	if err != nil {
		return fmt.Errorf("the values do not fit %w", err)
	}
	return nil
}

// redacted takes the values out of an error, since Helm, templates and the API server all quote them.
func (c *Chart) redacted(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return errors.New(strings.TrimSpace(c.filter.Text(err.Error())))
}
