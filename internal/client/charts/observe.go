package charts

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/Masterminds/semver/v3"
	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/redact"
)

// sourceLabel marks the revisions that rke has made, and those made from them. Its value is Chart.source.
const sourceLabel = "rke.cattle.io/chart"

// droppedTimeout is short, since a run goes on without the answer.
const droppedTimeout = 20 * time.Second

var errUnreadable = errors.New("its record is unreadable")

// history is what counts of a release's revisions.
type history struct {
	last      *release.Release // nil if there is none, or it was uninstalled
	installed bool
}

func (c *Client) listRevisions(
	ctx context.Context, namespace string, options metav1.ListOptions,
) ([]metav1.PartialObjectMetadata, error) {
	client, err := metadata.NewForConfig(c.REST)
	if err != nil {
		return nil, err
	}
	options.LabelSelector = "owner=helm," + options.LabelSelector
	list, err := client.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace).List(ctx,
		options)
	if err != nil {
		return nil, fmt.Errorf("listing Helm releases: %w", err)
	}
	return list.Items, nil
}

func (c *Client) history(ctx context.Context, namespace, name string) (past history, _ error) {
	revisions, err := c.listRevisions(ctx, namespace, metav1.ListOptions{LabelSelector: "name=" + name})
	if len(revisions) == 0 {
		return past, err
	}
	number := func(r metav1.PartialObjectMetadata) int {
		n, _ := strconv.Atoi(r.Labels["version"])
		return n
	}
	slices.SortFunc(revisions, func(a, b metav1.PartialObjectMetadata) int { return number(a) - number(b) })
	newest := revisions[len(revisions)-1]
	if newest.Labels["status"] == common.StatusUninstalled.String() {
		return past, nil
	}
	past.installed = slices.ContainsFunc(revisions, func(r metav1.PartialObjectMetadata) bool {
		status := common.Status(r.Labels["status"])
		return status == common.StatusDeployed || status == common.StatusSuperseded
	})
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	core, err := corev1client.NewForConfig(c.boundTo(ctx))
	if err != nil {
		return past, err
	}
	stored, err := driver.NewSecrets(core.Secrets(namespace)).Get(newest.Name)
	_, refused := errors.AsType[*apierrors.StatusError](err)
	if _, unanswered := errors.AsType[*url.Error](err); refused || unanswered ||
		errors.Is(err, driver.ErrReleaseNotFound) {
		return past, fmt.Errorf("reading Helm release %s/%s: %w", namespace, name, err)
	}
	last, _ := stored.(*release.Release)
	if err != nil || last == nil || last.Info == nil || last.Chart == nil || last.Chart.Metadata == nil {
		return past, fmt.Errorf("%w: look at Secret %s/%s", errUnreadable, namespace, newest.Name)
	}
	past.last = last
	return past, nil
}

// Observe compares each chart with its release. It changes nothing and downloads nothing.
func (c *Client) Observe(ctx context.Context, wanted []*Chart) ([]machine.Release, error) {
	found := make([]machine.Release, len(wanted))
	var group errgroup.Group
	for i, chart := range wanted {
		group.Go(func() (err error) { found[i], err = c.ObserveOne(ctx, chart); return err })
	}
	return found, group.Wait()
}

// ObserveOne compares a chart with its release.
func (c *Client) ObserveOne(ctx context.Context, wanted *Chart) (machine.Release, error) {
	state, last, missing, err := c.health(ctx, wanted.Chart)
	switch {
	case err != nil || state.Stuck != "":
	case last == nil:
		state.Change = wanted.Absent()
	default:
		if state.Change, state.Loss = wanted.differences(last, missing); !state.Installed {
			state.Loss = ""
		}
	}
	return state, err
}

// Absent is the reason for a first install.
func (c *Chart) Absent() string { return c.chartName + " " + c.Version + " is not installed" }

// Health says whether each release works. It reads no local file.
func (c *Client) Health(ctx context.Context, listed []config.Chart) ([]machine.Release, error) {
	found := make([]machine.Release, len(listed))
	var group errgroup.Group
	for i, chart := range listed {
		group.Go(func() (err error) { found[i], _, _, err = c.health(ctx, chart); return err })
	}
	return found, group.Wait()
}

func (c *Client) health(
	ctx context.Context, listed config.Chart,
) (state machine.Release, last *release.Release, missing []string, _ error) {
	past, err := c.history(ctx, listed.Namespace, listed.Name)
	state, last = machine.Release{ID: listed.ID(), Installed: past.installed}, past.last
	switch {
	case errors.Is(err, errUnreadable):
		state.Stuck, err = err.Error(), nil
	case last == nil:
		state.NotReady = "it has not been installed"
	case last.Info.Status == common.StatusFailed:
		state.NotReady = fmt.Sprintf("revision %d failed or is unfinished", last.Version)
	case last.Info.Status.IsPending() || last.Info.Status == common.StatusUninstalling:
		cure := "uninstall"
		if past.installed && last.Info.Status.IsPending() {
			cure = "rollback"
		}
		state.Stuck = fmt.Sprintf("revision %d is %s. Wait for the helm command that is at work on it; "+
			"if there is none, run `helm %s -n %s %s`",
			last.Version, last.Info.Status, cure, listed.Namespace, listed.Name)
	default:
		missing, state.NotReady, err = c.Workloads.Survey(ctx, workloadsOf(last))
	}
	return state, last, missing, err
}

// differences says why a release needs a new revision, and what that would discard of someone else's.
func (c *Chart) differences(last *release.Release, missing []string) (change, loss string) {
	var values valueChanges
	values.compare("", plain(last.Config), c.values)
	runs, source := last.Chart.Metadata, last.Labels[sourceLabel]
	var takeover, chart, status string
	switch {
	case source == c.source && sameVersion(runs.Version, c.Version):
	case runs.Name != c.chartName:
		chart = fmt.Sprintf("chart %s %s to %s %s", runs.Name, runs.Version, c.chartName, c.Version)
		loss = chart
	case !sameVersion(runs.Version, c.Version):
		if chart = "version " + runs.Version + " to " + c.Version; isOlder(c.Version, runs.Version) {
			chart = "version " + runs.Version + " back to " + c.Version
			loss = chart
		}
	case source != "":
		chart = "the chart's files or its address changed"
	}
	removed := listed("values removed", values.removed)
	if source == "" {
		takeover = "it was installed by hand"
	}
	// A block that slipped out of its entry takes them all.
	if source == "" || len(c.values) == 0 {
		loss = sentences(loss, removed)
	}
	if last.Info.Status != common.StatusDeployed {
		status = fmt.Sprintf("revision %d failed or is unfinished", last.Version)
	}
	return sentences(takeover, status, chart, listed("values changed", values.changed),
		listed("values added", values.added), removed, listed("missing", missing)), loss
}

func isOlder(a, b string) bool {
	first, errFirst := semver.NewVersion(a)
	second, errSecond := semver.NewVersion(b)
	return errFirst == nil && errSecond == nil && first.LessThan(second)
}

// Dropped finds the releases that rke has installed and the file no longer lists.
func (c *Client) Dropped(ctx context.Context, wanted []*Chart) (dropped []machine.Release, _ error) {
	ctx, cancel := context.WithTimeout(ctx, droppedTimeout)
	defer cancel()
	// The API server's cache spares etcd a reading of all Secrets. What it names is then read afresh.
	marked, err := c.listRevisions(ctx, "", metav1.ListOptions{LabelSelector: sourceLabel, ResourceVersion: "0"})
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, chart := range wanted {
		seen[chart.ID()] = true
	}
	for _, revision := range marked {
		id := revision.Namespace + "/" + revision.Labels["name"]
		if seen[id] {
			continue
		}
		seen[id] = true
		past, err := c.history(ctx, revision.Namespace, revision.Labels["name"])
		if err != nil && !errors.Is(err, errUnreadable) {
			return nil, err
		}
		if past.last != nil && past.last.Labels[sourceLabel] != "" {
			dropped = append(dropped, machine.Release{ID: id, Dropped: true, Installed: past.installed})
		}
	}
	return dropped, nil
}

// asReleased knows the secrets of a release that the file no longer has.
func asReleased(r *release.Release) *Chart {
	return &Chart{filter: redact.New(secretsIn(plain(r.Config), "", false))}
}
