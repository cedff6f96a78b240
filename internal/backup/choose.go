package backup

import (
	"fmt"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/record"
)

// foundCopy is a verified copy of a snapshot.
type foundCopy struct {
	address string        // a --name that means this copy and no other
	where   string        // the address, for people
	packed  record.Record // the zero value if it has no usable state, so that only its keys can tell whose it is
}

func (c foundCopy) String() string {
	var nodes []string
	for _, n := range c.packed.Nodes() {
		nodes = append(nodes, n.Address)
	}
	const mostNodes = 3
	if len(nodes) > mostNodes {
		nodes = append(nodes[:mostNodes], "...")
	}
	return fmt.Sprintf("%s, of the cluster on %s", c.where, strings.Join(nodes, ", "))
}

// chooser settles which of the copies under one name is meant. Offer them in order of preference.
type chooser struct {
	owner     record.Record // the zero value if there is no state to go by
	fromOther bool          // the operator consents to another cluster's

	accepted   []foundCopy // the first is the choice; the rest are the first of each further cluster
	passedOver []foundCopy
}

// offer reports whether the copy is the first that will do.
func (c *chooser) offer(found foundCopy) (chosen bool) {
	sameCluster := func(other foundCopy) bool {
		return other.packed.ID() == found.packed.ID() && other.packed.Lineage == found.packed.Lineage
	}
	switch {
	case c.isOther(found.packed) && !c.fromOther:
		c.passedOver = append(c.passedOver, found)
	case len(c.accepted) == 0:
		c.accepted = []foundCopy{found}
		return true
	case found.packed.Exists() && !slices.ContainsFunc(c.accepted, sameCluster):
		c.accepted = append(c.accepted, found)
	}
	return false
}

func (c *chooser) isOther(packed record.Record) bool {
	return c.owner.Exists() && packed.Exists() && !c.owner.Owns(packed)
}

// settled is false while a further copy could be another cluster's, with as good a claim.
func (c *chooser) settled() bool { return len(c.accepted) > 0 && c.owner.Exists() && !c.fromOther }

// refusal is empty if there is a choice, or no copy at all.
func (c *chooser) refusal(name string) plan.Problems {
	rivals := slices.DeleteFunc(slices.Clone(c.accepted), func(found foundCopy) bool { return !found.packed.Exists() })
	switch {
	case len(rivals) > 1:
		return plan.Conclude(fmt.Sprintf("several clusters have a snapshot %q", name), describeCopies(rivals),
			fmt.Sprintf("Name the one that you mean, as in --name %q", rivals[0].address))
	case len(c.accepted) == 0 && len(c.passedOver) > 0:
		return plan.Conclude(fmt.Sprintf("snapshot %q is another cluster's", name), describeCopies(c.passedOver),
			"To replace this cluster's data and keys by that cluster's, restore with --from-other-cluster")
	}
	return nil
}

func describeCopies(copies []foundCopy) (lines []string) {
	for _, found := range copies {
		lines = append(lines, found.String())
	}
	return lines
}
