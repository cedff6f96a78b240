package cluster

import (
	"strings"

	"rke/internal/config"
	"rke/internal/machine"
	"rke/internal/plan"
	"rke/internal/record"
	"rke/pki"
)

// learnFromRKE1 completes the record of an RKE1 cluster from its hosts, which win where they
// differ from its state file. It reports whether the keys changed.
func (s *Session) learnFromRKE1() (bool, error) {
	w := s.world
	r := w.Record
	keys, newKeys := s.keysOnHosts()
	if newKeys {
		s.Log.Warn("[state] The control plane hosts have other keys than the state file; using theirs")
		r.Keys = keys
		w.SetRecord(r, w.StateFile)
	}
	votes := map[uint64]int{}
	for _, h := range w.Hosts {
		if wal, _, ok := h.WAL(); ok && h.Usable() && h.Node.IsEtcd() {
			if votes[wal.ClusterID]++; votes[wal.ClusterID] > votes[uint64(r.Etcd.ClusterID)] {
				r.Etcd.Stage, r.Etcd.ClusterID = record.Formed, record.ID(wal.ClusterID)
			}
		}
		if file, ok := h.Disk.Files["ssl/encryption.yaml"]; ok && h.Usable() && h.Flag(machine.APIServer, "encryption-provider-config") == machine.ConfigDir+"/ssl/encryption.yaml" {
			r.Encryption.Config = string(file.Content)
		}
	}
	if _, newest, ok := w.Versions(machine.APIServer); ok {
		r.Pinned.KubernetesVersion = newest.String()
	}
	if oldest, _, ok := w.Versions(machine.Etcd); ok {
		r.EtcdVersion = oldest.String()
	}
	r, err := completeRKE1Record(r)
	if err != nil {
		return false, err
	}
	w.SetRecord(r, w.StateFile)
	return newKeys, s.resolve()
}

// completeRKE1Record adds what we need to run a cluster that RKE1's state describes.
func completeRKE1Record(r record.Record) (record.Record, error) {
	old := *r.Config
	old.KubernetesVersion = r.Pinned.KubernetesVersion
	old.Services.KubeAPI.Service, old.Services.KubeController.Service, old.Services.Scheduler.Service = config.Service{}, config.Service{}, config.Service{}
	old.Services.Etcd.Service, old.Services.Kubelet.Service, old.Services.KubeProxy.Service = config.Service{}, config.Service{}, config.Service{}
	resolved, err := old.Resolve(r.Pinned)
	if err != nil {
		return r, err
	}
	r.Pinned = resolved.Pinned()
	r.Takeover.Kept = keptAddons(resolved)
	if r.Etcd.Stage == record.None {
		r.Takeover = record.Takeover{Kept: map[string]string{}} // RKE1 made keys and nothing else
	}
	// Its containers are replaced anyway, so etcd goes straight to the newest patch of its minor.
	if v, err := config.ParseVersion(r.EtcdVersion); err == nil {
		if next := config.NextEtcd(v, config.EtcdFor(resolved.Version())); next.Minor == v.Minor {
			r.EtcdVersion = next.String()
		}
	}
	return r, nil
}

// keysOnHosts returns the keys of a control plane host, if they are this cluster's and differ from the record's.
func (s *Session) keysOnHosts() (pki.Bundle, bool) {
	recorded := s.world.Record.Keys
	for _, h := range s.world.Wanted(config.Node.IsControlPlane) {
		pairs := pairsOn(h)
		if ca := pairs["kube-ca"]; ca.Key == "" || recorded.Custom() {
			continue
		}
		keys, err := pki.FromPairs(pairs)
		if err != nil {
			continue
		}
		sameID, sameCA := keys.ID() == recorded.ID(), recorded.Trusts(keys.Kube.Signer.Cert)
		if sameID && sameCA {
			break
		}
		if sameID || sameCA {
			return keys, true
		}
	}
	return recorded, false
}

func pairsOn(h *plan.Host) map[string]pki.Pair {
	pairs := map[string]pki.Pair{}
	for path, file := range h.Disk.Files {
		name, inSSL := strings.CutPrefix(path, "ssl/")
		if name, isPEM := strings.CutSuffix(name, ".pem"); inSSL && isPEM && !strings.HasSuffix(name, "-key") {
			pairs[name] = pki.Pair{Cert: string(file.Content), Key: string(h.Disk.Files["ssl/"+name+"-key.pem"].Content)}
		}
	}
	return pairs
}
