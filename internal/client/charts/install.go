package charts

import (
	"context"
	"fmt"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	helmrelease "helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Install installs or upgrades a release. timeout is for each hook, and for the pods. It is safe to kill and repeat.
func (c *Client) Install(ctx context.Context, wanted *Chart, timeout time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return wanted.redacted(c.install(ctx, wanted, timeout))
}

func (c *Client) install(ctx context.Context, wanted *Chart, timeout time.Duration) error {
	chart, values, err := wanted.open(ctx)
	if err != nil {
		return err
	}
	past, err := c.history(ctx, wanted.Namespace, wanted.Name)
	if err != nil {
		return err
	}
	helm, err := c.helm(ctx, wanted.Namespace, !wanted.Bootstrap)
	if err != nil {
		return err
	}
	labels := map[string]string{sourceLabel: wanted.source}
	// One that has never worked is installed again: an upgrade would skip its install hooks and its crds directory.
	if !past.installed {
		if err := c.CreateNamespace(ctx, wanted.Namespace); err != nil {
			return err
		}
		install := action.NewInstall(helm)
		install.ReleaseName, install.Namespace, install.Labels = wanted.Name, wanted.Namespace, labels
		install.Replace, install.ForceConflicts = true, past.last != nil
		install.WaitStrategy, install.Timeout = kube.StatusWatcherStrategy, timeout
		_, err = install.RunWithContext(ctx, chart, values)
		return err
	}
	upgrade := action.NewUpgrade(helm)
	upgrade.Namespace, upgrade.Labels = wanted.Namespace, labels
	upgrade.MaxHistory, upgrade.ResetValues = maxHistory, true
	upgrade.ForceConflicts = past.last.ApplyMethod == string(release.ApplyMethodServerSideApply)
	upgrade.WaitStrategy, upgrade.Timeout = kube.StatusWatcherStrategy, timeout
	_, err = upgrade.RunWithContext(ctx, wanted.Name, chart, values)
	return err
}

// CreateNamespace leaves one that exists alone. Helm would apply a bare one over it, and so strip a chart's labels.
func (c *Client) CreateNamespace(ctx context.Context, name string) error {
	core, err := corev1client.NewForConfig(c.REST)
	if err != nil {
		return err
	}
	_, err = core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}},
		metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating namespace %s: %w", name, err)
	}
	return nil
}

// Await waits for the pods of a release.
func (c *Client) Await(ctx context.Context, wanted *Chart) error {
	past, err := c.history(ctx, wanted.Namespace, wanted.Name)
	if err == nil && past.last != nil {
		err = c.Workloads.AwaitWorkloads(ctx, workloadsOf(past.last))
	}
	return wanted.redacted(err)
}

// Uninstall removes a release, given as "namespace/name", as `helm uninstall` does.
func (c *Client) Uninstall(ctx context.Context, id string, timeout time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	namespace, name, _ := strings.Cut(id, "/")
	past, err := c.history(ctx, namespace, name)
	if err != nil || past.last == nil {
		return err
	}
	helm, err := c.helm(ctx, namespace, false)
	if err != nil {
		return err
	}
	uninstall := action.NewUninstall(helm)
	uninstall.WaitStrategy, uninstall.Timeout = kube.StatusWatcherStrategy, timeout
	uninstall.DeletionPropagation = "background"
	_, err = uninstall.Run(name)
	return asReleased(past.last).redacted(err)
}

// unfinished is what `helm history` says of a revision while rke works on it, and after a kill.
const unfinished = "rke has not finished this revision"

// neverPending stores a revision as failed until it has worked. Helm would store it as pending, and after a kill
// refuse every later upgrade.
type neverPending struct{ driver.Driver }

func (d neverPending) Create(key string, r helmrelease.Releaser) error {
	return d.Driver.Create(key, failedIfPending(r))
}

func (d neverPending) Update(key string, r helmrelease.Releaser) error {
	return d.Driver.Update(key, failedIfPending(r))
}

func failedIfPending(r helmrelease.Releaser) helmrelease.Releaser {
	revision, ok := r.(*release.Release)
	if !ok || !revision.Info.Status.IsPending() {
		return r
	}
	stored := *revision
	stored.Info = new(*revision.Info)
	stored.SetStatus(common.StatusFailed, unfinished)
	return &stored
}
