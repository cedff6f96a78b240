package plan

import (
	"slices"
	"time"

	"rke/pki"
)

// ClockSkew is how far the cluster's clock is ahead of ours, where that is enough to matter. The hosts judge every
// certificate, so most of them outvote the operator's machine, unless their time is one at which the CA is not valid.
func (w *World) ClockSkew() time.Duration {
	var offsets []time.Duration
	for _, h := range w.Hosts {
		if h.Seen() && EtcdOrControlPlane(h.Node) {
			offsets = append(offsets, h.Engine.ClockOffset)
		}
	}
	if len(offsets) == 0 {
		return 0
	}
	slices.Sort(offsets)
	// A tie goes to the side that is nearer to us.
	skew, other := offsets[len(offsets)/2], offsets[(len(offsets)-1)/2]
	if other.Abs() < skew.Abs() {
		skew = other
	}
	if skew.Abs() < time.Hour || !w.caIsValidAt(w.Now.Add(skew)) {
		return 0
	}
	return skew
}

func (w *World) caIsValidAt(moment time.Time) bool {
	chain, err := pki.Describe(w.Record.Keys.Authority(pki.KubeCA).Signer.Cert)
	return err == nil && len(chain) > 0 && !moment.Before(chain[0].NotBefore) && moment.Before(chain[0].NotAfter)
}

// ClusterTime is the time by which certificates are judged.
func (w *World) ClusterTime() time.Time { return w.Now.Add(w.shared.skew) }

// IssueTime makes a new certificate valid by both clocks, since either may be the one that is put right.
func (w *World) IssueTime() time.Time {
	if w.shared.skew > 0 && w.caIsValidAt(w.Now) {
		return w.Now
	}
	return w.ClusterTime()
}
