package plan

import "rke/internal/pure/record"

// KubeconfigServer chooses the admin's server, and keeps the current one for as long as that is healthy. While no
// control plane host of cluster.yml serves, it is not sure: cluster.yml or the state may be the wrong one.
func (w *World) KubeconfigServer(current string) (server string, sure bool) {
	for _, h := range w.APIHosts() {
		stays := !h.Departed && h.Node.IsControlPlane()
		if url := record.ServerURL(h.Node); server == "" || url == current && stays {
			server = url
		}
		sure = sure || stays
	}
	// The virtual address is used once it works, and then through its failures too.
	if virtual := record.VirtualURL(w.Config); virtual != "" && (current == virtual || w.addressAnswers()) {
		return virtual, sure
	}
	return server, sure
}

// MayRefreshLocalFiles is false if the ownership gate refuses: a refreshed state file would let the same mistake
// pass the next time.
func (w *World) MayRefreshLocalFiles() bool {
	return w.Record.Exists() && !w.Record.FromRKE1 && w.Ownership() == nil
}
