package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"rke/internal/client/kube"
	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
)

// GetStateFile rebuilds the state file from the hosts, whatever has become of the local one.
func GetStateFile(ctx context.Context, file *config.Cluster, o Options) error {
	o.Lenient, o.OnlyKeepers = true, true
	s := newSession(file, o)
	defer s.Close()
	if err := errors.Join(s.resolve(), s.applyLimit()); err != nil {
		return err
	}
	s.observeHosts(ctx, s.world.Hosts, o.SSHWait)
	content, err := s.findState(ctx)
	if err != nil {
		return err
	}
	lock, err := state.TryLock(o.Paths.State, holder())
	if err != nil {
		return err
	}
	defer func() { _ = lock.Release() }()
	if err := s.keepUnless(o.Paths.State, content); err != nil {
		return err
	}
	return s.writeState(content)
}

func (s *Session) findState(ctx context.Context) ([]byte, error) {
	newest, found, err := s.world.OnlyState()
	if err != nil {
		return nil, err
	}
	if found {
		s.Log.Infof("[state] Found the state on %s (serial %d)", newest.Host.Label(), newest.Serial)
		if unread := s.unreachableList(); unread != "" {
			s.Log.Warnf("[state] These hosts were not read. If one has a newer state, `rke up` takes it up when the host is back:\n%s", unread)
		}
		return newest.Content, nil
	}
	problems := Problems{"no etcd or control plane host has a copy of the state"}
	for _, h := range s.world.Wanted(plan.Keeper) {
		if !h.Seen() {
			problems = append(problems, h.Label()+": "+h.Unreachable)
		} else if h.FromRKE1(machine.APIServer) {
			content, err := s.rke1State(ctx, h)
			if err == nil {
				s.Log.Infof("[state] Found RKE1's state in the cluster, through %s", h.Label())
				return content, nil
			}
			problems = append(problems, fmt.Sprintf("%s: cannot read RKE1's copy in the cluster: %v", h.Label(), err))
		}
	}
	return nil, problems
}

// rke1State reads RKE1's copy through the API, with the keys that lie on a control plane host.
func (s *Session) rke1State(ctx context.Context, h *plan.Host) ([]byte, error) {
	pairs := pairsOn(h)
	// Without the CA's key, RKE1's shared node identity may read every Secret.
	pairs["kube-admin"] = pairs["kube-node"]
	keys, err := pki.FromPairs(pairs)
	if err != nil {
		return nil, err
	}
	identity, err := keys.APIClient(time.Now())
	if err != nil {
		return nil, err
	}
	client, err := kube.Open(s.fleet.get(h.Node.Address).Dial, "https://"+localAPI, identity)
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Close() }()
	ctx, cancel := context.WithTimeout(ctx, diagnoseTimeout)
	defer cancel()
	content, err := client.RKE1State(ctx)
	if err == nil {
		_, err = record.Decode(content)
	}
	return content, err
}
