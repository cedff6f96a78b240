package charts

import (
	"bytes"
	"context"
	"net/http"
	"path"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/getter"
	"helm.sh/helm/v4/pkg/registry"
	repo "helm.sh/helm/v4/pkg/repo/v1"
)

const downloadTimeout = 2 * time.Minute

// repository is the chart's address without a tag or a digest.
func (c *Chart) repository() string {
	if c.Repo != "" {
		return strings.TrimRight(c.Repo, "/") + "/" + c.Chart.Chart
	}
	address, _, _ := strings.Cut(c.Chart.Chart, "@")
	parent, last := path.Split(address)
	last, _, _ = strings.Cut(last, ":")
	return parent + last
}

// origin names one version of a chart that is not local.
func (c *Chart) origin() string {
	origin := c.repository() + ":" + c.Version
	if _, digest, pinned := strings.Cut(c.Chart.Chart, "@"); pinned {
		origin += "@" + digest
	}
	return origin
}

func (c *Chart) download(ctx context.Context) error {
	packed, err := c.store.GetPinned(ctx, c.origin(), func(ctx context.Context) ([]byte, error) {
		type result struct {
			packed []byte
			err    error
		}
		done := make(chan result, 1)
		go func() { // Helm's downloads take no context
			packed, err := c.fetch()
			done <- result{packed, err}
		}()
		select {
		case r := <-done:
			return r.packed, r.err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	})
	if err != nil {
		return err
	}
	loaded, err := loader.LoadArchive(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	return c.accept(loaded)
}

func (c *Chart) fetch() ([]byte, error) {
	if c.Repo == "" {
		return c.pull(c.origin(), c.User, c.Password)
	}
	getters := getter.Getters(getter.WithTimeout(downloadTimeout))
	address, err := repo.FindChartInRepoURL(c.Repo, c.Chart.Chart, getters,
		repo.WithChartVersion(c.Version), repo.WithUsernamePassword(c.User, c.Password))
	if err != nil {
		return nil, err
	}
	// The repository's login goes to no other host.
	if registry.IsOCI(address) {
		return c.pull(address, "", "")
	}
	web, err := getters.ByScheme("https")
	if err != nil {
		return nil, err
	}
	packed, err := web.Get(address, getter.WithURL(c.Repo), getter.WithBasicAuth(c.User, c.Password))
	if err != nil {
		return nil, err
	}
	return packed.Bytes(), nil
}

func (c *Chart) pull(ref, user, password string) ([]byte, error) {
	options := []registry.ClientOption{
		registry.ClientOptBasicAuth(user, password), registry.ClientOptEnableCache(true),
		registry.ClientOptHTTPClient(&http.Client{Timeout: downloadTimeout}),
	}
	if c.PlainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	client, err := registry.NewClient(options...)
	if err != nil {
		return nil, err
	}
	pulled, err := client.Pull(strings.TrimPrefix(ref, "oci://"))
	if err != nil {
		return nil, err
	}
	return pulled.Chart.Data, nil
}
