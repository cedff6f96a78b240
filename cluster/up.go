package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/pki"
)

// UpOptions are what `up` is asked besides cluster.yml.
type UpOptions struct {
	plan.Request
	Preflight   PreflightOptions
	StepThrough bool
	// Ask, if set, puts a yes-or-no question to the operator.
	Ask func(ctx context.Context, question string) (bool, error)
}

// Up makes the cluster match cluster.yml. Observe comes first.
func (s *Session) Up(ctx context.Context, o UpOptions) error {
	if err := s.request(o.Request); err != nil {
		return err
	}
	if err := s.world.Ownership(); err != nil {
		return err
	}
	err := s.eachVersion(ctx, o.StepThrough, func() error {
		if err := s.loadAddons(ctx); err != nil {
			return err
		}
		if s.lock != nil {
			s.observeServices(ctx, true)
		}
		if s.missesNewHost() {
			return s.Preflight(ctx, o.Preflight)
		}
		if err := s.agreeToTakeover(ctx, o.Ask); err != nil {
			return err
		}
		for _, warning := range slices.Concat(s.upgradeWarnings(ctx), s.volumeWarnings(ctx)) {
			s.Log.Warn(warning)
		}
		return s.converge(ctx, func(ctx context.Context) error {
			if err := s.Preflight(ctx, o.Preflight); err != nil {
				return err
			}
			return s.checkBucket(ctx)
		})
	})
	// Also after a failure: the operator will want to look at the cluster.
	if local := s.writeLocalFiles(); local != nil {
		return errors.Join(err, local)
	}
	for _, notice := range s.Notices() {
		s.Log.Warn(notice)
	}
	return err
}

// request sets what is asked of this run. A rotation that is under way is resumed, not begun anew.
func (s *Session) request(r plan.Request) error {
	w := s.world
	r.AgentVersions = w.Request.AgentVersions
	if r.Rotation != nil && r.Rotation.CA && w.Record.Keys.Stage() != pki.Stable {
		s.Log.Info("[certificates] Resuming the CA rotation that is under way")
	}
	if r.RotateKey && w.Record.Encryption.Changing() {
		s.Log.Info("[controlplane] Resuming the change of secrets encryption that is under way")
		r.RotateKey = false
	}
	if err := w.CanRotateKey(); r.RotateKey && err != nil {
		return err
	}
	if r.CustomKeys != nil && !w.Record.Exists() {
		s.addons = nil
	}
	w.Request = r
	return nil
}

// eachVersion calls do once, or with --step-through once for each minor on the way.
func (s *Session) eachVersion(ctx context.Context, stepThrough bool, do func() error) error {
	w := s.world
	wanted := w.Config.Version()
	running, exists := w.RunningVersion()
	if !stepThrough || !exists || wanted.Minor <= running.Minor {
		return do()
	}
	recorded, err := config.ParseVersion(w.Record.Pinned.KubernetesVersion)
	if err != nil {
		return err
	}
	path := config.UpgradePath(recorded, wanted)
	if !w.Reached(recorded) {
		path = append([]config.Version{recorded}, path...)
	}
	// A step that would be refused is found before the first one is taken.
	if err := w.KubeletSkew(); err != nil {
		return err
	}
	for _, v := range path {
		s.heldVersion = v.String()
		err := s.resolve()
		if err == nil {
			err = s.loadAddons(ctx)
		}
		if err != nil {
			return fmt.Errorf("at %s: %w", v, err)
		}
	}
	for _, v := range path {
		s.Log.Infof("[reconcile] Bringing the cluster to %s", v)
		s.heldVersion = v.String()
		if err := s.resolve(); err != nil {
			return err
		}
		if err := do(); err != nil {
			return err
		}
	}
	return nil
}

// Init makes the state file of a new cluster and contacts no host.
func (s *Session) Init(request plan.Request) error {
	if s.world.Record.Exists() {
		s.Log.Infof("Successfully Deployed state file at [%s]", s.Paths.State)
		return nil
	}
	lock, err := state.TryLock(s.Paths.State, holder())
	if err != nil {
		return err
	}
	s.world.Request = request
	return errors.Join(s.save(plan.NewCluster()), lock.Release())
}

func (s *Session) writeLocalFiles() error {
	w := s.world
	// A state file that was refreshed would let the same mistake pass the gate the next time.
	if !w.Record.Exists() || w.Record.FromRKE1 || w.Ownership() != nil || s.fleet.lease.check() != nil {
		return nil
	}
	if s.refreshed {
		if err := s.refreshStateFile(); err != nil {
			return err
		}
	}
	if content, changed := s.kubeconfig(); changed && len(w.APIHosts()) > 0 {
		return s.writeKubeconfig(content)
	}
	return nil
}

func (s *Session) refreshStateFile() error {
	if s.lock == nil {
		lock, err := state.TryLock(s.Paths.State, holder())
		if err != nil {
			return nil // the run that holds it refreshes the file
		}
		defer func() { _ = lock.Release() }()
		if r, _, err := state.Load(s.Paths.State); err != nil || r.Serial > s.world.Record.Serial {
			return err
		}
	}
	return s.writeState(s.world.StateFile)
}
