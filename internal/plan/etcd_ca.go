package plan

import (
	"rke/pki"
	"rke/services"
)

// sharesCAWithEtcd reports whether every worker's key opens etcd, and cluster.yml does not ask for that.
func (w *World) sharesCAWithEtcd(keys pki.Bundle) bool {
	return keys.Etcd == nil && !w.Config.Certificates.SingleCA && !w.Config.ExternalEtcd()
}

func (w *World) mayGetEtcdCA(keys pki.Bundle) bool {
	return w.sharesCAWithEtcd(keys) && services.OwnEtcdTLS(w.Config) == ""
}

// etcdCAIsDue leaves the change to an `up` of all hosts, once any other change of keys or data has ended.
func (w *World) etcdCAIsDue() bool {
	r := w.Record
	return w.sharesCAWithEtcd(r.Keys) && !r.Keys.Rotating() && !r.Takeover.Converting && r.Etcd.Restore == nil &&
		!w.limited() && !w.Request.OnlyRotates
}

// advanceEtcdCA gives etcd a CA of its own, or a new one, and reports whether that has anything left to do.
func (p *planner) advanceEtcdCA() bool {
	keys := p.Record.Keys
	amendment, reason := "", ""
	switch setting := services.OwnEtcdTLS(p.Config); {
	case p.limited():
		return false
	case keys.AnyAt(pki.Trusting):
		amendment, reason = amendEtcdCASigns, "every member and API server trusts etcd's new CA"
	case keys.HasOldInnerCA():
		amendment, reason = amendDropInnerCAs, "every member and API server has a certificate of the new CA"
	case !p.etcdCAIsDue():
		return false
	case setting != "":
		p.block("every worker's key opens etcd, which cannot get a CA of its own while cluster.yml sets %s. "+
			"Delete that setting, or keep the one CA with `certificates: {single_ca: true}`", setting)
		return false
	default:
		amendment, reason = amendEtcdCA, "every worker's key opens etcd"
	}
	if p.requireHosts(EtcdOrControlPlane, "etcd's CA was not replaced") && p.keysAreInPlace() {
		p.save(amendment, "", reason)
	}
	return true
}

// keysAreInPlace reports whether all that runs has the record's keys. A member that has yet to leave may not.
func (p *planner) keysAreInPlace() bool {
	return p.quiet() && p.hostsSettled() && p.etcd.count(stayingVoter) == len(p.etcd.Members)
}

// needsNewEtcdCA is asked of a restore. It shuts out unstopped hosts: should they boot again, their API servers would
// write to the new etcd as well as to their own. A new lineage does not know of them, and may have their addresses.
func (w *World) needsNewEtcdCA(fenced []string) bool {
	keys := w.Record.Keys
	shutsOut := len(fenced) > 0 || w.Record.Config == nil
	return w.mayGetEtcdCA(keys) || shutsOut && keys.IssuesForEtcd() && !w.Config.Certificates.SingleCA
}
