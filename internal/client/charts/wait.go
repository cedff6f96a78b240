package charts

import (
	"context"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/kube"
)

// waitingClient is Helm's, with our waiter.
type waitingClient struct {
	*kube.Client
	waiter waiter
}

func (c waitingClient) GetWaiterWithOptions(kube.WaitStrategy, ...kube.WaitOption) (_ kube.Waiter, err error) {
	c.waiter.Waiter, err = c.Client.GetWaiterWithOptions(kube.StatusWatcherStrategy, kube.WithWaitContext(c.waiter.ctx))
	return c.waiter, err
}

// waiter leaves hooks, definitions and deletions to Helm.
type waiter struct {
	kube.Waiter
	ctx        context.Context
	workloads  Workloads
	awaitsPods bool
}

func (w waiter) Wait(resources kube.ResourceList, timeout time.Duration) error {
	var definitions kube.ResourceList
	for _, r := range resources {
		if r.Mapping.GroupVersionKind.Kind == "CustomResourceDefinition" {
			definitions = append(definitions, r)
		}
	}
	if len(definitions) > 0 {
		if err := w.Waiter.Wait(definitions, timeout); err != nil {
			return err
		}
	}
	if !w.awaitsPods {
		return nil
	}
	ctx, cancel := context.WithTimeout(w.ctx, timeout)
	defer cancel()
	return w.workloads.AwaitWorkloads(ctx, objectsOf(resources))
}

func (w waiter) WatchUntilReady(resources kube.ResourceList, timeout time.Duration) error {
	err := w.Waiter.WatchUntilReady(resources, timeout)
	if err != nil && w.ctx.Err() == nil {
		return fmt.Errorf("%w%s", err, w.workloads.DiagnoseJobs(w.ctx, objectsOf(resources)))
	}
	return err
}

// objectsOf gives only their names.
func objectsOf(resources kube.ResourceList) (objects []*object) {
	for _, r := range resources {
		o := &object{}
		o.SetGroupVersionKind(r.Mapping.GroupVersionKind)
		o.SetNamespace(r.Namespace)
		o.SetName(r.Name)
		objects = append(objects, o)
	}
	return objects
}
