package addons

import (
	"context"
	"slices"

	"rke/internal/pure/machine"
	"rke/templates"
)

// survey is all that the cluster holds of one add-on.
type survey struct {
	items    []item
	dropped  []ref // still in the cluster
	recorded inventory
	// baselines are those that the inventory should have.
	baselines map[string]baseline
	// streams are read only for Traefik.
	streams []streamTable
}

// Observe compares each add-on with the cluster, and changes nothing.
func (c *Client) Observe(ctx context.Context, addons []templates.Addon) (map[string]machine.Addon, error) {
	found := make([]machine.Addon, len(addons))
	err := each(addons, func(i int, addon templates.Addon) (err error) {
		found[i], err = c.observe(ctx, addon)
		return err
	})
	if err != nil {
		return nil, err
	}
	byName := map[string]machine.Addon{}
	for i, addon := range addons {
		byName[addon.Name] = found[i]
	}
	return byName, nil
}

func (c *Client) observe(ctx context.Context, addon templates.Addon) (found machine.Addon, err error) {
	if addon.Kept {
		return machine.Addon{Kept: true}, nil
	}
	s, err := c.survey(ctx, addon)
	if err != nil {
		return found, err
	}
	for _, it := range s.items {
		if it.live == nil {
			found.Missing = append(found.Missing, it.String())
		} else if !it.isCurrent(it.desired(it.edits())) || isRetired(it.live) {
			found.Changed = append(found.Changed, it.String())
		}
		if it.isEdited() {
			found.Edited = append(found.Edited, it.String())
		}
		if it.conflicts() {
			found.Conflicts = append(found.Conflicts, it.String())
		}
		if !addon.User && it.isWorkload() && found.NotReady == "" {
			if found.NotReady, _, err = c.rolloutStatus(ctx, it.ref, it.live); err != nil {
				return found, err
			}
		}
	}
	for _, r := range s.dropped {
		found.Dropped = append(found.Dropped, r.String())
	}
	// Where no baseline is stored, an edit is the first thing that calls for one.
	outdated := (len(s.recorded.baselines) > 0 || len(found.Edited) > 0) && s.baselinesDiffer()
	if len(found.Missing)+len(found.Changed) == 0 && (outdated || len(without(s.wanted(), s.recorded.refs)) > 0) {
		found.Changed = []string{inventoryOf(addon).String()}
	}
	if found.Switch, err = c.observeSwitch(ctx, addon, s); err != nil {
		return found, err
	}
	if found.Open.Names, err = c.openIngresses(ctx, addon.Guard, s); len(found.Open.Names) > 0 {
		found.Open.Served = !s.startsServing()
	}
	return found, err
}

func (c *Client) survey(ctx context.Context, addon templates.Addon) (s survey, err error) {
	var stored []*object
	var recorded bool
	s.items = make([]item, len(addon.Objects))
	err = all(func() error {
		return each(addon.Objects, func(i int, want *object) (err error) {
			it := &s.items[i]
			*it = item{ref: refOf(want), owner: ownerOf(addon), want: want}
			it.override, it.settings = addon.Overrides[i], addon.Settings
			it.live, err = c.get(ctx, &it.ref)
			return err
		})
	}, func() error {
		return all(
			func() (err error) { s.recorded, recorded, err = c.readInventory(ctx, addon); return err },
			func() (err error) { stored, err = c.rke1Manifest(ctx, addon); return err },
			func() (err error) { s.streams, err = c.readStreams(ctx, addon); return err })
	})
	if err != nil {
		return s, err
	}
	s.items = slices.DeleteFunc(lastOfEach(s.items), func(it item) bool {
		// Another Gateway API may be newer, and other controllers depend on it.
		return addon.Name == templates.GatewayAPI && it.holdsObjects() && it.live != nil &&
			!it.owner.applied(it.live) &&
			it.override == nil
	})
	earlier := s.recorded.refs
	if !recorded {
		if earlier, err = c.inheritedObjects(ctx, addon, stored); err != nil {
			return s, err
		}
	}
	wanted := s.wanted()
	for _, o := range addon.BuiltIn {
		wanted = append(wanted, refOf(o))
	}
	if s.dropped, err = c.prunable(ctx, ownerOf(addon), without(earlier, wanted)); err != nil {
		return s, err
	}
	if err := s.fitController(addon); err != nil {
		return s, err
	}
	err = s.recall(stored)
	return s, err
}

// recall adds to each item what RKE1 and earlier runs applied.
func (s *survey) recall(stored []*object) (err error) {
	for i, it := range s.items {
		if s.items[i].want, err = templates.WithRKE1Defaults(it.want, stored); err != nil {
			return err
		}
		if j := slices.IndexFunc(stored, func(o *object) bool { return refOf(o).id() == it.id() }); j >= 0 {
			s.items[i].stored = stored[j]
		}
		before, known := s.recorded.baselines[it.id()]
		if !known && it.live != nil {
			before.Digest = it.live.GetAnnotations()[it.owner.annotation]
		}
		s.items[i].before = before
	}
	s.baselines = baselines(s.items, Options{})
	return nil
}

// lastOfEach keeps the last definition of an object, as applying them in order would.
func lastOfEach(items []item) []item {
	var unique []item
	place := map[string]int{}
	for _, it := range items {
		if i, seen := place[it.id()]; seen {
			unique[i] = it
		} else {
			place[it.id()], unique = len(unique), append(unique, it)
		}
	}
	return unique
}

// prunable picks what may be deleted. An object that someone else has made under the same name is theirs.
func (c *Client) prunable(ctx context.Context, owner owner, candidates []ref) ([]ref, error) {
	candidates = slices.DeleteFunc(candidates, ref.holdsObjects)
	err := each(candidates, func(i int, r ref) error {
		live, err := c.get(ctx, &r)
		ours := live != nil && (owner.applied(live) || r.RKE1 && live.GetAnnotations()[lastApplied] != "")
		if !ours || live.GetDeletionTimestamp() != nil {
			candidates[i] = ref{}
		}
		return err
	})
	return slices.DeleteFunc(candidates, func(r ref) bool { return r == ref{} }), err
}

func (s survey) baselinesDiffer() bool {
	return len(s.baselines)+len(s.recorded.baselines) > 0 &&
		templates.Digest(s.baselines) != templates.Digest(s.recorded.baselines)
}

func (s survey) wanted() []ref {
	refs := make([]ref, len(s.items))
	for i, it := range s.items {
		refs[i] = it.ref
	}
	return refs
}

func without(refs, others []ref) []ref {
	skip := map[string]bool{}
	for _, r := range others {
		skip[r.id()] = true
	}
	return slices.DeleteFunc(slices.Clone(refs), func(r ref) bool { return skip[r.id()] })
}
