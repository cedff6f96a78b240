package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/pki"
)

// expiryWarning is how far ahead a certificate that we cannot renew is warned of.
const expiryWarning = 90 * 24 * time.Hour

// Notices are things that the operator should know and that no run can change by itself.
func Notices(w *plan.World) []string {
	if !w.Record.Exists() {
		return nil
	}
	return slices.Concat(hostNotices(w), keyNotices(w), addonNotices(w), notAwaited(w))
}

func notAwaited(w *plan.World) []string {
	if !w.API.Known || w.ExpectsReady() {
		return nil
	}
	var pending []string
	for _, h := range w.Wanted(plan.AnyNode) {
		if !w.API.Nodes[h.Name()].Ready {
			pending = append(pending, "node "+h.Name())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.API.Addons)) {
		if w.API.Addons[name].NotReady != "" {
			pending = append(pending, "add-on "+name)
		}
	}
	if len(pending) == 0 {
		return nil
	}
	return []string{"Not waited for, since they need a network plugin, cloud controller or worker that you add: " +
		strings.Join(pending, ", ")}
}

func hostNotices(w *plan.World) []string {
	var notices []string
	for _, h := range w.Uncleaned() {
		notices = append(notices, h.Label()+" was removed without being contacted and is not cleaned; "+
			"if it comes back, the next `rke up` cleans it. "+
			"To revoke its keys, run `rke cert rotate --rotate-ca --service-account-key`, "+
			"and then `rke cert rotate --finish`")
	}
	if spared := w.SparedRemains(); len(spared) > 0 {
		notices = append(notices, "Snapshots and data from before the restore are still on "+plan.Labels(spared)+
			". Check the cluster, and then run `rke up`, which moves the snapshots and erases the rest")
	}
	for _, h := range w.Wanted(config.Node.IsEtcd) {
		if agent := w.KeptAgent(h); agent != "" {
			notices = append(notices, fmt.Sprintf("%s keeps %s. To update it, put rke_linux-%s beside this rke, "+
				"from the release archive or by `make install`, and run `rke up`", h.Label(), agent, h.Engine.Arch))
		}
	}
	for _, h := range w.Wanted(plan.AnyNode) {
		if held := h.HeldLimits(false); held != "" && h.Usable() {
			notices = append(notices, h.Label()+": "+held)
		}
		if files := w.UnlistedButRead(h); len(files) > 0 {
			notices = append(notices, h.Label()+" keeps "+strings.Join(files, ", ")+", which a component reads "+
				"and `files` no longer lists. A new or wiped host would lack it: list it again")
		}
	}
	leftEtcd := func(h *plan.Host) bool { return w.Run.Did(plan.RemoveMember, h.Node.Address, "") }
	members := len(w.Wanted(config.Node.IsEtcd))
	if members > 0 && members < 3 && slices.ContainsFunc(w.Hosts, leftEtcd) {
		notices = append(notices,
			fmt.Sprintf("etcd now has %d member(s) and no redundancy: losing one host stops the cluster", members))
	}
	if w.Record.Takeover.Converting && !w.Record.FromRKE1 {
		notices = append(notices,
			"The takeover is not finished: `rke up` without --limit converts the remaining hosts")
	}
	return notices
}

func keyNotices(w *plan.World) []string {
	keys := w.Record.Keys
	var notices []string
	if keys.Stage() == pki.Overlap {
		notices = append(keys.RotationWarnings(w.ClusterTime()), "The old CA is still trusted. "+
			"Restart pods and hand out the new kubeconfig, then run `rke cert rotate --finish`")
	}
	if !keys.Tokens.SignsSince.IsZero() {
		notices = append(notices, "The old service-account key is still trusted. "+
			"Pods get new tokens within an hour; then run `rke cert rotate --finish`")
	}
	if keys.WantsSharedLogin() {
		notices = append(notices, "All kubelets log in with the custom certificate kube-node, so any node can read "+
			"every Secret. Run `rke cert generate-csr`, have the new requests signed, and run `rke up --custom-certs`")
	}
	if w.Config.Certificates.SingleCA && keys.Etcd != nil && keys.Etcd.Signer != keys.Kube.Signer && !keys.Rotating() {
		notices = append(notices, "etcd has a CA of its own. certificates.single_ca takes effect at the next "+
			"`rke cert rotate --rotate-ca`")
	}
	secrets := w.Record.Encryption
	if w.Config.Services.KubeAPI.SecretsEncryptionConfig.LeftOut() && secrets.Config != "" && !secrets.Changing() {
		notices = append(notices, "Secrets stay encrypted as they are, although cluster.yml leaves out "+
			"services.kube-api.secrets_encryption_config.enabled. "+
			"Set it to true, or decrypt them with `enabled: false`")
	}
	return append(notices, expiryNotices(w)...)
}

// expiryNotices has one line for each name, about the certificate of that name that ends first.
func expiryNotices(w *plan.World) []string {
	keys, now := w.Record.Keys, w.ClusterTime()
	first := map[string]Certificate{}
	caEnds := false
	for _, c := range Certificates(w).Certificates {
		if c.NotAfter.Sub(now) > expiryWarning || c.CA && keys.Rotating() {
			continue
		}
		caEnds = caEnds || c.CA
		if other, ok := first[c.Name]; !ok || c.NotAfter.Before(other.NotAfter) {
			first[c.Name] = c
		}
	}
	var notices []string
	for _, name := range slices.Sorted(maps.Keys(first)) {
		c := first[name]
		remedy := "`rke up` renews it in its last 30 days, and `rke cert rotate` at once"
		switch {
		case keys.Custom():
			remedy = "put a new one in the certificate directory and run `rke up --custom-certs`"
		case c.CA:
			remedy = "run `rke cert rotate --rotate-ca`"
		case caEnds:
			continue // no leaf outlives its CA
		}
		verb := "expires"
		if c.Expired {
			verb = "expired"
		}
		day := c.NotAfter.UTC().Format(time.DateOnly)
		notices = append(notices, fmt.Sprintf("Certificate %s %s on %s: %s", name, verb, day, remedy))
	}
	return notices
}

func addonNotices(w *plan.World) []string {
	states := w.API.Addons
	var notices []string
	for _, name := range slices.Sorted(maps.Keys(states)) {
		if edited := states[name].Edited; len(edited) > 0 {
			notices = append(notices, fmt.Sprintf("Edited by hand and left as they are: %s. "+
				"Move the edits into cluster.yml, or discard them with `rke up --overwrite-addons`",
				strings.Join(edited, ", ")))
		}
	}
	if dropped := states[plan.UserAddon].Dropped; len(dropped) > 0 {
		notices = append(notices, "No longer in addons or addons_include, and left in the cluster "+
			"(`rke up --prune` deletes them): "+strings.Join(dropped, ", "))
	}
	if why := w.API.DroppedUnknown; why != "" {
		notices = append(notices, "Helm "+why)
	}
	for _, release := range w.API.Releases {
		if release.Dropped {
			notices = append(notices, "No longer in charts, and left in the cluster "+
				"(`rke up --prune` uninstalls it): "+release.ID)
		}
	}
	return notices
}
