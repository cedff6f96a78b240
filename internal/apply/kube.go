package apply

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"rke/internal/client/addons"
	"rke/internal/client/kube"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/templates"
)

const rewriteTimeout = 6 * time.Hour

// viaAPI is a job that is repeated while the API fails for a passing fault of etcd.
func viaAPI(timeout time.Duration, do Work) job {
	return job{do: func(ctx context.Context) error { return kube.RetryTransient(ctx, do) }, timeout: timeout}
}

func (c call) onNode(extraTime time.Duration, do Work) job {
	return viaAPI(fleet.StepTimeout+extraTime, do).thenRead(c.Observer.Node(c.Name))
}

func syncNode(c call) job {
	meta := c.host.Want.Meta
	return c.onNode(0, func(ctx context.Context) error { return c.clients.Kube.SyncNode(ctx, c.Name, meta) })
}

func drain(c call) job {
	return c.onNode(c.Drain.Timeout, func(ctx context.Context) error {
		return c.clients.Kube.Drain(ctx, c.Name, kube.DrainOptions(c.Drain))
	})
}

func uncordon(c call) job {
	networkMoved := c.until(c.deadline(readyTimeout), pollAPI, func(ctx context.Context) error {
		return c.clients.Kube.NetworkMoved(ctx, c.Name)
	})
	return c.onNode(c.deadline(readyTimeout), func(ctx context.Context) error {
		if c.AwaitNetwork {
			if err := networkMoved(ctx); err != nil {
				return err
			}
		}
		return c.clients.Kube.Uncordon(ctx, c.Name)
	})
}

func deleteNode(c call) job {
	return c.onNode(0, func(ctx context.Context) error { return c.clients.Kube.DeleteNode(ctx, c.Name) })
}

func renameNode(c call) job {
	name := c.host.Name()
	return c.onNode(0, func(ctx context.Context) error { return c.clients.Kube.RenameNode(ctx, c.Name, name) }).
		thenRead(c.Observer.Node(name))
}

func restartNetwork(c call) job {
	wrong := c.World.API.Nodes[c.Name].Annotations[plan.FlannelAddress]
	announced := c.until(c.deadline(readyTimeout), pollAPI, func(ctx context.Context) error {
		n, _, err := c.clients.Kube.Node(ctx, c.Name)
		if err == nil && n.Annotations[plan.FlannelAddress] == wrong {
			return errors.New("flannel still announces " + wrong)
		}
		return err
	})
	return c.onNode(c.deadline(readyTimeout), func(ctx context.Context) error {
		if err := c.clients.Kube.RestartNetwork(ctx, c.Name); err != nil {
			return err
		}
		return announced(ctx)
	})
}

// withAddon is a handler for the add-on that the step names, which is read again afterwards.
func withAddon(handle func(call, templates.Addon) job) handler {
	return func(c call) job {
		all, err := c.addons()
		if err != nil {
			return failed(err)
		}
		addon := all[slices.IndexFunc(all, func(a templates.Addon) bool { return a.Name == c.Name })]
		return handle(c, addon).thenRead(c.Observer.Addon(addon))
	}
}

func applyAddon(c call, addon templates.Addon) job {
	var namespaces []string // those of charts, in which the user's objects have to be first
	for _, chart := range c.World.Config.Charts {
		isThere := func(o *unstructured.Unstructured) bool { return o.GetNamespace() == chart.Namespace }
		if c.BeforeCharts() && slices.ContainsFunc(addon.Objects, isThere) {
			namespaces = append(namespaces, chart.Namespace)
		}
	}
	options := addons.Options{Overwrite: c.World.Request.Overwrite, KeepDropped: c.KeepDropped, Early: c.BeforeCharts()}
	return viaAPI(fleet.StepTimeout, func(ctx context.Context) error {
		for _, namespace := range namespaces {
			if err := c.clients.Charts.CreateNamespace(ctx, namespace); err != nil {
				return err
			}
		}
		return c.clients.Addons.Apply(ctx, addon, options)
	})
}

func switchIngress(c call, addon templates.Addon) job {
	node := c.host.Name()
	return job{
		do:      func(ctx context.Context) error { return c.clients.Addons.SwitchNode(ctx, addon, node) },
		timeout: c.addonDeadline(),
	}
}

func pruneAddon(c call, addon templates.Addon) job {
	return viaAPI(fleet.StepTimeout, func(ctx context.Context) error { return c.clients.Addons.Prune(ctx, addon) })
}

func removeLeftovers(c call) job {
	j := viaAPI(fleet.StepTimeout, c.clients.Addons.RemoveRKE1Leftovers)
	j.done = func() { c.World.API.Leftovers = nil }
	return j
}

func rewrite(c call) job {
	return viaAPI(rewriteTimeout, func(ctx context.Context) error {
		return c.clients.Kube.Rewrite(ctx, strings.Split(c.Name, ","))
	})
}
