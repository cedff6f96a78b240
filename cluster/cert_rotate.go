package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"rke/internal/plan"
	"rke/pki"
)

// Rotate replaces certificates or the encryption key, and refuses to start a bigger change on the way. Observe comes first.
func (s *Session) Rotate(ctx context.Context, o UpOptions) error {
	w := s.world
	if err := w.OnlyRotates(); err != nil {
		return err
	}
	switch r, stage := o.Rotation, w.Record.Keys.Stage(); {
	case r == nil:
	case r.Finish && stage == pki.Trusting:
		return errors.New("the new CA does not sign yet, so the old one was kept. Run `rke cert rotate --rotate-ca` to get that far")
	case r.Finish && stage == pki.Stable:
		s.Log.Info("[certificates] No old CA is on record; making sure that no host trusts one")
	case r.CA && stage == pki.Stable:
		for _, warning := range w.Record.Keys.RotationWarnings(w.Now) {
			s.Log.Warn(warning)
		}
	}
	o.Preflight.SkipPorts = true // no host joins, and no port is new
	return s.Up(ctx, o)
}

// prepareRestartAddons gives the system add-ons pods that know the new CA, and names the pods that may not.
func (s *Session) prepareRestartAddons(step plan.Step) job {
	if err := s.loadAddons(context.Background()); err != nil {
		return failed(err)
	}
	w, a, addons := s.world, s.access, s.addons
	trust, since := w.Record.Keys.Authority(pki.KubeCA).Trust(), w.Record.CARotationBegan
	_, ownRoot := w.Config.Services.KubeController.ExtraArgs["root-ca-file"]
	published := s.until(step, s.deadline(startTimeout), pollAPI, func(ctx context.Context) error {
		if ownRoot {
			return nil
		}
		return a.kube.RootCAPublished(ctx, trust)
	})
	awaited := map[string]bool{}
	var looks []look
	for _, addon := range addons {
		awaited[addon.Name] = w.ExpectsReady() || w.API.Addons[addon.Name].NotReady == ""
		looks = append(looks, s.lookAtAddon(addon.Name))
	}
	// A DaemonSet is rolled a node at a time.
	timeout := s.deadline(readyTimeout + time.Duration(len(w.Hosts))*30*time.Second)
	return job{looks: looks, do: func(ctx context.Context) error {
		if err := published(ctx); err != nil {
			return err
		}
		// One after another, the network first: the others need it to come up.
		for _, addon := range addons {
			if err := within(timeout, func(ctx context.Context) error {
				return a.addons.Restart(ctx, addon, "ca-rotation-"+since.Format(time.RFC3339), awaited[addon.Name])
			})(ctx); err != nil {
				return err
			}
		}
		return within(stepTimeout, func(ctx context.Context) error { return s.warnOfOldPods(ctx, a, since) })(ctx)
	}}
}

func (s *Session) warnOfOldPods(ctx context.Context, a *access, since time.Time) error {
	pods, err := a.kube.PodsStartedBefore(ctx, since)
	if err != nil {
		return fmt.Errorf("listing the pods: %w", err)
	}
	if len(pods) == 0 {
		s.Log.Info("[certificates] No pod predates the CA rotation")
		return nil
	}
	s.Log.Warnf("[certificates] %d pod(s) predate the CA rotation. Restart those that use the API; they lose it when the old CA is dropped:", len(pods))
	for _, pod := range pods {
		s.Log.Warnf("[certificates]   %s", pod)
	}
	return nil
}

func (s *Session) prepareForgetOldCA(step plan.Step) job {
	a, keys := s.access, s.world.Record.Keys
	trust := keys.Authority(pki.KubeCA).Trust() + keys.Authority(pki.RequestHeaderCA).Trust()
	published := s.until(step, s.deadline(startTimeout), pollAPI, a.kube.DelegatedTrustPublished)
	return job{do: within(stepTimeout, func(ctx context.Context) error {
		if err := a.kube.ResetDelegatedTrust(ctx, trust); err != nil {
			return err
		}
		return published(ctx)
	})}
}
