package plan

import (
	"strings"
	"time"

	"rke/internal/pure/machine"
	"rke/pki"
)

// maxOverlap is how long a replaced CA may stay trusted before that counts as forgotten.
const maxOverlap = 7 * 24 * time.Hour

// delegatesToRetiredCA reports whether the controller manager, the scheduler and aggregated API servers accept a CA
// that the API servers no longer do. Of a CA file that is the user's nothing is known, so only --finish renews that.
func (w *World) delegatesToRetiredCA() bool {
	if !w.API.Known || w.Record.Takeover.Converting || w.Record.Etcd.Restore != nil {
		return false
	}
	finishes := w.Request.Rotation != nil && w.Request.Rotation.Finish && w.Record.Keys.Stage() == pki.Stable
	retired := func(published, flag string, ca pki.CA) bool {
		known := w.Config.Services.KubeAPI.Flag(flag) == "" || finishes && !w.Run.Did(ForgetOldCA, "", "")
		return known && pki.HasOtherCA(published, w.Record.Keys.Authority(ca).Trust())
	}
	return retired(w.API.Delegated.ClientCAs, "client-ca-file", pki.KubeCA) ||
		retired(w.API.Delegated.ProxyCAs, "requestheader-client-ca-file", pki.RequestHeaderCA)
}

// forgetRetiredCAs waits for every API server, since one that still trusts such a CA would publish it again.
func (p *planner) forgetRetiredCAs() bool {
	if p.limited() || !p.delegatesToRetiredCA() {
		return false
	}
	if p.requireHosts(EtcdOrControlPlane, "the old CA was not dropped everywhere") && p.keysAreInPlace() {
		p.rotationStep(ForgetOldCA, "Kubernetes would keep it until it expires")
	}
	return true
}

// holdsRetiredCA reports whether a component of the host has yet to be given a shorter list of CAs.
func (h *Host) holdsRetiredCA() bool {
	for name, c := range h.Want.Components {
		for path, want := range c.Files {
			if strings.HasSuffix(path, "-ca.pem") && h.Has(name) && !h.FromRKE1(name) &&
				pki.HasOtherCA(string(h.Disk.Files[path].Content), string(want.Content)) {
				return true
			}
		}
	}
	return false
}

// keyDifferences are the changes of keys that a run has yet to end.
func (w *World) keyDifferences() (list []string) {
	keys := w.Record.Keys
	unfinished := keys.AnyAt(pki.Trusting) || keys.HasOldInnerCA() || w.delegatesToRetiredCA()
	if keys.Stage() == pki.Trusting || unfinished && !w.limited() {
		list = append(list, "the CA rotation is unfinished")
	}
	if w.tokenKeyIsSwitching() && !w.limited() {
		list = append(list, "the rotation of the service-account key is unfinished")
	}
	if w.etcdCAIsDue() {
		list = append(list, "etcd has no CA of its own")
	}
	if len(keys.Outgoing) > 0 && !w.limited() {
		list = append(list, "some kubelet may still use an outgoing certificate")
	}
	return list
}

func (w *World) judgeTrust(r *Health) {
	keys := w.Record.Keys
	const cure = "; `rke up` ends that"
	switch behind := only(w.Wanted(AnyNode), func(h *Host) bool { return h.Usable() && h.holdsRetiredCA() }); {
	case w.Record.FromRKE1:
		return
	case keys.HasOldInnerCA():
		r.Fail("etcd or the front proxy still accepts the keys of a replaced CA" + cure)
	case len(behind) > 0:
		r.Fail("a dropped CA is still trusted on %s"+cure, Names(behind))
	case w.delegatesToRetiredCA():
		r.Fail("the controller manager, the scheduler and aggregated APIs still accept the keys of a dropped CA" + cure)
	case keys.AnyAt(pki.Trusting) || w.Record.Encryption.Changing() || w.tokenKeyIsSwitching():
		r.Warn("a rotation of keys is unfinished; `rke up` finishes it")
	}
	if w.sharesCAWithEtcd(keys) {
		r.Warn("every worker's key opens etcd; `rke up` gives etcd a CA of its own")
	}
	if since := keys.Tokens.SignsSince; !since.IsZero() && w.ClusterTime().Sub(since) > maxOverlap {
		r.Fail("the service-account key that was replaced on %s is still trusted; run `rke cert rotate --finish`",
			since.Format(time.DateOnly))
	}
	began := w.Record.CARotationBegan
	if keys.Stage() == pki.Overlap && !began.IsZero() && w.ClusterTime().Sub(began) > maxOverlap {
		r.Fail("the CA that was replaced on %s is still trusted; run `rke cert rotate --finish`",
			began.Format(time.DateOnly))
	}
}

func predictNoRetiredCA(w *World, _ Step, _ *Host) error {
	w.API.Delegated = machine.DelegatedTrust{}
	return nil
}
