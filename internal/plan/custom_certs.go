package plan

import (
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/pki"
	"rke/services"
)

// keysToRun are the record's, with the certificate directory's if the run was given one.
func (w *World) keysToRun() pki.Bundle {
	if dir := w.Request.CustomKeys; dir != nil {
		return w.Record.Keys.WithCustom(*dir)
	}
	return w.Record.Keys
}

// checkCustomKeys says why the cluster of cluster.yml could not run on the supplied certificates.
func (w *World) checkCustomKeys() error {
	keys := w.keysToRun()
	if w.Request.CustomKeys != nil && w.Record.Exists() {
		if err := w.Record.Keys.CheckReplacement(keys, w.ClusterTime()); err != nil {
			return err
		}
	}
	if !keys.Custom() {
		return nil
	}
	var faults []string
	for _, leaf := range w.neededLeaves(keys) {
		if flaw := keys.Flaw(leaf); flaw != "" {
			faults = append(faults, "  "+leaf.CustomName()+".pem "+flaw)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return Conclude("the custom certificates do not fit cluster.yml", faults,
		"Run `rke cert generate-csr`, have these requests signed with all their names, and run `rke up --custom-certs`")
}

// neededLeaves have only the names by which something really asks for them.
func (w *World) neededLeaves(keys pki.Bundle) []pki.Leaf {
	c := w.Config
	internal, spare := map[string]bool{"127.0.0.1": true}, map[string]bool{"localhost": true}
	for _, n := range c.Nodes {
		internal[strings.ToLower(n.InternalAddress)] = true
		spare[n.Name()] = !strings.EqualFold(n.Name(), n.Host())
	}
	var leaves []pki.Leaf
	getsEtcdCA := !w.Record.Exists() && w.mayGetEtcdCA(keys)
	for _, leaf := range services.CustomLeaves(c, !getsEtcdCA) {
		// RKE1's directories seldom have serving certificates for kubelets.
		_, supplied := keys.Supplied[leaf.Name]
		if leaf.Service == machine.Kubelet && leaf.Server && !supplied && !keys.HasNodeLogins() {
			continue
		}
		leaf.SANs = slices.DeleteFunc(leaf.SANs, func(name string) bool {
			return !internal[name] && (leaf.Name != pki.APIServerName || spare[name])
		})
		leaves = append(leaves, leaf)
	}
	return leaves
}
