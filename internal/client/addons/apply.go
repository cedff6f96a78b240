package addons

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"rke/internal/tools/retry"
	"rke/templates"
)

const (
	raceWindow    = 10 * time.Second // for the API to serve a new kind or namespace
	webhookWindow = 2 * time.Minute  // for the pod behind a new webhook to start
)

// Options are the operator's choices for Apply.
type Options struct {
	Overwrite bool // replace hand edits
	// KeepDropped spares what a system add-on has dropped, while the old ingress controller still serves.
	KeepDropped bool
	// Early passes over the user's objects that the API refuses, since a chart may yet bring what they need.
	Early bool
}

// Apply writes the objects of addon that differ, and deletes what a system add-on has dropped.
// It is safe to kill and repeat.
func (c *Client) Apply(ctx context.Context, addon templates.Addon, options Options) error {
	if addon.Kept {
		return nil
	}
	s, err := c.survey(ctx, addon)
	if err != nil {
		return err
	}
	if err := c.refuseOpenIngresses(ctx, addon, s); err != nil {
		return err
	}
	// Recorded first, so that an interrupted run leaves nothing unaccounted for.
	if err := c.writeInventory(ctx, addon, &s); err != nil {
		return err
	}
	if err := c.prepareSwitch(ctx, addon, s); err != nil {
		return err
	}
	rerunJobsForNewWebhook(addon, s.items)
	for _, wave := range waves(addon, s.items) {
		err := each(wave, func(_ int, it *item) error {
			put := func() error { return c.put(ctx, it, addon.User, options) }
			if options.Early && put() != nil {
				return ctx.Err()
			} else if options.Early {
				return c.awaitEstablished(ctx, it.ref)
			}
			err := retryTransient(ctx, put)
			if err != nil {
				return fmt.Errorf("applying %s: %w", it.ref, redactSecretError(it.ref, err))
			}
			return c.awaitEstablished(ctx, it.ref)
		})
		if err != nil {
			return err
		}
	}
	if addon.User {
		return c.writeInventory(ctx, addon, &s) // the scope of new kinds is known only now
	}
	if options.Overwrite {
		s.baselines = baselines(s.items, options)
	}
	if options.KeepDropped {
		return c.writeInventory(ctx, addon, &s)
	}
	if err := c.endSwitch(ctx, addon, s); err != nil {
		return err
	}
	return c.prune(ctx, addon, s)
}

// Prune deletes what addon has dropped, but for Namespaces and CustomResourceDefinitions.
func (c *Client) Prune(ctx context.Context, addon templates.Addon) error {
	if addon.Kept {
		return nil
	}
	s, err := c.survey(ctx, addon)
	if err != nil {
		return err
	}
	return c.prune(ctx, addon, s)
}

func (c *Client) prune(ctx context.Context, addon templates.Addon, s survey) error {
	// A webhook that outlived its pods would refuse every request.
	for _, webhooks := range []bool{true, false} {
		for _, r := range slices.Backward(s.dropped) {
			if r.isWebhook() != webhooks {
				continue
			}
			if err := c.delete(ctx, r); err != nil {
				return err
			}
		}
	}
	s.dropped = nil
	return c.writeInventory(ctx, addon, &s)
}

// rerunJobsForNewWebhook marks a system add-on's Jobs, which give a webhook its CA.
func rerunJobsForNewWebhook(addon templates.Addon, items []item) {
	if addon.User || !slices.ContainsFunc(items, func(it item) bool { return it.isWebhook() && it.live == nil }) {
		return
	}
	for i := range items {
		items[i].rerun = items[i].Kind == "Job"
	}
}

// waves groups what may be applied at once. Pods come after their rights and settings, so that they start at the
// first try. The user's objects keep their order.
func waves(addon templates.Addon, items []item) [][]*item {
	waves := make([][]*item, 3)
	for i := range items {
		it := &items[i]
		switch {
		case it.holdsObjects():
			waves[0] = append(waves[0], it)
		case addon.User:
			waves = append(waves, []*item{it})
		case it.isWorkload() || it.Kind == "Job":
			waves[2] = append(waves[2], it)
		default:
			waves[1] = append(waves[1], it)
		}
	}
	return waves
}

func (o owner) options() metav1.ApplyOptions {
	return metav1.ApplyOptions{FieldManager: o.manager, Force: true}
}

func (c *Client) put(ctx context.Context, it *item, user bool, options Options) error {
	api, err := c.locate(ctx, &it.ref)
	if err != nil {
		return err
	}
	if it.live != nil && !user && it.stored != nil && !it.owner.applied(it.live) {
		if err := adopt(ctx, api, it, options); err != nil {
			return err
		}
	}
	var keep []fieldpath.Path
	if !options.Overwrite {
		keep = it.edits()
	}
	desired := it.desired(keep)
	switch {
	case it.rerun:
		return c.recreate(ctx, api, it, desired)
	case it.isCurrent(desired) && (!options.Overwrite || len(it.edits()) == 0):
		return nil
	}
	_, err = api.Apply(ctx, it.Name, desired, it.owner.options())
	if err == nil && it.hasTwoOwners() {
		return releaseUserFields(ctx, api, it)
	}
	if !user && it.live != nil && apierrors.IsInvalid(err) && (it.Kind == "Job" || changesRole(it)) {
		return c.recreate(ctx, api, it, desired)
	}
	return err
}

// changesRole is true of a binding whose roleRef differs, which the API does not let anyone edit.
func changesRole(it *item) bool {
	return !matches(it.want.Object["roleRef"], it.live.Object["roleRef"])
}

func (c *Client) recreate(ctx context.Context, api dynamic.ResourceInterface, it *item, desired *object) error {
	if err := c.delete(ctx, it.ref); err != nil {
		return err
	}
	_, err := api.Apply(ctx, it.Name, desired, it.owner.options())
	return err
}

func (c *Client) awaitEstablished(ctx context.Context, r ref) error {
	if r.Kind != "CustomResourceDefinition" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return retry.Until(ctx, poll, func() error {
		live, err := c.get(ctx, &r)
		if live == nil {
			return errors.Join(fmt.Errorf("%s is not established", r), err)
		}
		conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
		want := map[string]any{"type": "Established", "status": "True"}
		if slices.ContainsFunc(conditions, func(c any) bool { return matches(want, c) }) {
			return nil
		}
		return fmt.Errorf("%s is not established: `kubectl describe crd %s` says why", r, r.Name)
	})
}

// retryTransient repeats try while its error is one that a starting API server, a new kind or a new webhook gives.
func retryTransient(ctx context.Context, try func() error) error {
	start := time.Now()
	return retry.Until(ctx, poll, func() error {
		err := try()
		if err != nil && time.Since(start) >= retryWindow(err) {
			return retry.Fatal(err)
		}
		return err
	})
}

func retryWindow(err error) time.Duration {
	switch {
	case strings.Contains(err.Error(), "failed calling webhook"):
		return webhookWindow
	case strings.Contains(err.Error(), "typed patch object") && apierrors.IsInternalError(err):
		return 0 // a field that does not fit is a 500 too
	case errors.Is(err, errUnknownKind), apierrors.IsNotFound(err), apierrors.IsConflict(err),
		apierrors.IsServiceUnavailable(err), apierrors.IsTooManyRequests(err), apierrors.IsServerTimeout(err),
		apierrors.IsTimeout(err), apierrors.IsInternalError(err):
		return raceWindow
	}
	return 0
}

// redactSecretError keeps the server's words about a Secret out of the error, since they may quote its values.
func redactSecretError(r ref, err error) error {
	var refusal apierrors.APIStatus
	if r.Kind != "Secret" || !errors.As(err, &refusal) || apierrors.IsNotFound(err) {
		return err
	}
	status := refusal.Status()
	text := strings.TrimSpace(fmt.Sprintf("the API server answered %d %s", status.Code, status.Reason))
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if cause.Field != "" {
				text += ", at " + cause.Field
			}
		}
	}
	return errors.New(text + "; its message may quote the Secret, so see it with `kubectl apply --dry-run=server`")
}
