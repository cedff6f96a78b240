package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rke/internal/fleet"
	"rke/internal/tools/retry"
	"rke/pki"
)

// restartAddons gives the system add-ons new pods. After a new CA it names the pods that may not know that.
func restartAddons(c call) job {
	addons, err := c.addons()
	if err != nil {
		return failed(err)
	}
	w := c.World
	trust, since := w.Record.Keys.Authority(pki.KubeCA).Trust(), w.Record.CARotationBegan
	work := []Work{c.until(c.deadline(startTimeout), pollAPI, func(ctx context.Context) error {
		if !c.AwaitRootCA {
			return nil
		}
		return c.clients.Kube.RootCAPublished(ctx, trust)
	})}
	// A DaemonSet is rolled a node at a time.
	timeout := c.deadline(readyTimeout + time.Duration(len(w.Hosts))*30*time.Second)
	var j job
	// One after another, the network first: the others need it to come up.
	for _, addon := range addons {
		j = j.thenRead(c.Observer.Addon(addon))
		work = append(work, retry.Within(timeout, func(ctx context.Context) error {
			return c.clients.Addons.Restart(ctx, addon, c.Occasion, slices.Contains(c.Addons, addon.Name))
		}))
	}
	if c.RenewsTokens() {
		j.do = inOrder(work...)
		return j
	}
	var oldPods []string
	listPods := retry.Within(fleet.StepTimeout, func(ctx context.Context) (err error) {
		if oldPods, err = c.clients.Kube.PodsStartedBefore(ctx, since); err != nil {
			return fmt.Errorf("listing the pods: %w", err)
		}
		c.warnOfOldPods(oldPods)
		return nil
	})
	j.do, j.done = inOrder(append(work, listPods)...), func() { w.OldPods = oldPods }
	return j
}

func inOrder(work ...Work) Work {
	return func(ctx context.Context) error {
		for _, do := range work {
			if err := do(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

func (c call) warnOfOldPods(pods []string) {
	if len(pods) == 0 {
		c.Log.Info("[certificates] No pod that may use the API predates the CA rotation")
		return
	}
	c.Log.Warnf("[certificates] %d pod(s) predate the CA rotation and may use the API. "+
		"Restart them before the old CA is dropped:", len(pods))
	for _, pod := range pods {
		c.Log.Warnf("[certificates]   %s", pod)
	}
}

func forgetOldCA(c call) job {
	api := c.clients.Kube
	return job{timeout: fleet.StepTimeout, do: inOrder(
		api.ResetDelegatedTrust, c.until(c.deadline(startTimeout), pollAPI, api.DelegatedTrustPublished),
	)}.thenRead(c.Observer.DelegatedTrust())
}

func readTokenHolders(c call) job {
	keys, now := c.World.Record.Keys, c.World.ClusterTime()
	var holders []string
	j := viaAPI(fleet.StepTimeout, func(ctx context.Context) (err error) {
		holders, err = c.clients.Kube.TokenHolders(ctx, keys.TokenKeyID(), keys.Tokens.SignsSince, now)
		return err
	})
	j.done = func() { c.World.TokenHolders = holders }
	return j
}
