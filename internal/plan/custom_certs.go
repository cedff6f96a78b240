package plan

import (
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/pki"
	"rke/services"
)

// checkCustomKeys says why the cluster of cluster.yml could not run on the supplied certificates.
func (w *World) checkCustomKeys() error {
	keys := w.Record.Keys
	if supplied := w.Request.CustomKeys; supplied != nil {
		if w.Record.Exists() {
			if err := keys.CheckReplacement(*supplied, w.ClusterTime()); err != nil {
				return err
			}
		}
		keys = *supplied
	}
	if !keys.Custom() {
		return nil
	}
	var faults []string
	for _, leaf := range w.neededLeaves(keys) {
		if missing, err := keys.Uncovered(leaf); err != nil {
			faults = append(faults, "  "+leaf.Name+".pem is missing")
		} else if len(missing) > 0 {
			faults = append(faults, "  "+leaf.Name+".pem is not valid for "+strings.Join(missing, ", "))
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("the custom certificates do not fit cluster.yml:\n%s\n"+
		"Run `rke cert generate-csr`, have these requests signed with all their names, and run `rke up --custom-certs`",
		strings.Join(faults, "\n"))
}

// neededLeaves are the serving certificates, with only the names by which something really asks for them.
func (w *World) neededLeaves(keys pki.Bundle) []pki.Leaf {
	c := *w.Config
	c.Services.Kubelet.GenerateServingCertificate = true
	internal, spare := map[string]bool{"127.0.0.1": true}, map[string]bool{"localhost": true}
	for _, n := range c.Nodes {
		internal[strings.ToLower(n.InternalAddress)] = true
		spare[n.Name()] = !strings.EqualFold(n.Name(), n.Host())
	}
	var leaves []pki.Leaf
	for _, leaf := range services.CustomLeaves(&c) {
		if _, supplied := keys.Supplied[leaf.Name]; !leaf.Server || leaf.Service == machine.Kubelet && !supplied {
			continue
		}
		leaf.SANs = slices.DeleteFunc(leaf.SANs, func(name string) bool {
			return !internal[name] && (leaf.Name != pki.APIServerName || spare[name])
		})
		leaves = append(leaves, leaf)
	}
	return leaves
}
