package machine

import (
	"fmt"
	"strings"
)

// Addon is how an add-on in the cluster differs from what is wanted. Objects are named "Kind namespace/name".
type Addon struct {
	Missing   []string
	Changed   []string
	Dropped   []string // applied earlier and no longer wanted
	Edited    []string // changed by hand, and kept unless the operator consents
	Conflicts []string // those of Edited where the edit holds back a change to cluster.yml
	Kept      bool     // RKE1 installed it, and it is left running as it is
	NotReady  string   // empty when ready
	Open      OpenIngresses
	Switch    IngressSwitch
}

// OpenIngresses have access rules that Traefik ignores.
type OpenIngresses struct {
	Names  []string // each with its annotations
	Served bool     // Traefik already runs
}

// Err is nil if there are none.
func (o OpenIngresses) Err() error {
	if len(o.Names) == 0 {
		return nil
	}
	serves := "would serve"
	if o.Served {
		serves = "serves"
	}
	return fmt.Errorf("these Ingresses have access rules that Traefik ignores, so it %s whom those keep out: %s. "+
		"Enforce each rule in another way and delete it there, or write `provider: nginx` under ingress",
		serves, strings.Join(o.Names, "; "))
}

// IngressSwitch is a change from one ingress controller to another.
type IngressSwitch struct {
	// Nodes have yet to go over, in this order.
	Nodes []string
	// Unhonoured is what the old one does and Traefik will not. It is listed until Traefik is installed.
	Unhonoured []string
}

// Release is a Helm release that cluster.yml lists, or once did.
type Release struct {
	ID      string // namespace/name
	Dropped bool
	// Installed is set if some revision of it has worked.
	Installed bool
	// Change says why it must be installed or upgraded.
	Change string
	// Loss is a part of Change that looks like a mistake in the file.
	Loss string
	// Stuck says why Helm cannot work on it, and what to do.
	Stuck    string
	NotReady string
}
