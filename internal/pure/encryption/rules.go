package encryption

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const everything = "*.*"

// rules gives the keys of each pattern: "secrets", "deployments.apps", "*.apps", "*." (the core group) or "*.*".
// As in the API server, a resource follows the narrowest pattern that covers it.
type rules map[string]keyring

// wildcardsOver lists the patterns that cover this one, narrowest first.
func wildcardsOver(pattern string) []string {
	resource, group, _ := strings.Cut(pattern, ".")
	switch {
	case pattern == everything:
		return nil
	case resource == "*":
		return []string{everything}
	}
	return []string{"*." + group, everything}
}

func patternsOfBoth(a, b rules) []string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return slices.Sorted(maps.Keys(both))
}

func (r rules) keys(pattern string) keyring {
	if ring, ok := r[pattern]; ok {
		return ring
	}
	return r.inherited(pattern)
}

func (r rules) inherited(pattern string) keyring {
	if covers := r.covering(pattern); len(covers) > 0 {
		return r[covers[0]]
	}
	return keyring{{kind: identity}}
}

func (r rules) covering(pattern string) []string {
	return slices.DeleteFunc(wildcardsOver(pattern), func(p string) bool { return r[p] == nil })
}

// rules refuses what would stop an API server from starting.
func (d document) rules() (rules, error) {
	if len(d.Resources) == 0 {
		return nil, errors.New("it has no resources")
	}
	r := rules{}
	for i, e := range d.Resources {
		if err := r.add(e); err != nil {
			return nil, fmt.Errorf("resources[%d]: %w", i, err)
		}
	}
	return r, checkPluginNames(d.Resources)
}

func (r rules) add(e entry) error {
	if len(e.Resources) == 0 || len(e.Providers) == 0 {
		return errors.New("it needs both resources and providers")
	}
	var ring keyring
	for _, p := range e.Providers {
		keys, err := p.keyring()
		if err != nil {
			return err
		}
		ring = ring.with(keys...)
	}
	patterns, err := patternsOf(e)
	if err != nil {
		return err
	}
	for _, pattern := range patterns {
		r[pattern] = r[pattern].with(ring...)
	}
	for _, pattern := range patterns {
		if covers := r.covering(pattern); len(covers) > 0 {
			return fmt.Errorf("%q is hidden by %q: list it in an earlier item", pattern, covers[0])
		}
	}
	return nil
}

func patternsOf(e entry) ([]string, error) {
	var patterns []string
	for _, name := range e.Resources {
		resource, group, _ := strings.Cut(name, ".")
		switch {
		case resource == "" || name == "*" || name != strings.ToLower(name) || group == "*" && resource != "*":
			return nil, fmt.Errorf("%q is not a resource: write it like secrets, deployments.apps, *.apps or *.*", name)
		case group == "events.k8s.io" || group == "extensions":
			return nil,
				fmt.Errorf("%q cannot be encrypted under that name: Kubernetes stores it in another group", name)
		case group == "" && resource != "*":
			name = resource
		}
		if slices.Contains(patterns, name) {
			return nil, fmt.Errorf("%q is listed twice", name)
		}
		patterns = append(patterns, name)
	}
	return patterns, nil
}

func checkPluginNames(entries []entry) error {
	seen := map[string]*kmsPlugin{}
	for _, e := range entries {
		for _, p := range e.Providers {
			if p.KMS == nil {
				continue
			}
			if earlier := seen[p.KMS.Name]; earlier != nil && (earlier.APIVersion == "v2" || p.KMS.APIVersion == "v2") {
				return fmt.Errorf("kms provider %q appears twice, which Kubernetes refuses", p.KMS.Name)
			}
			seen[p.KMS.Name] = p.KMS
		}
	}
	return nil
}

// entries lists narrow patterns before those that cover them, and shares an entry wherever it can.
func (r rules) entries() []entry {
	needed := maps.Clone(r)
	maps.DeleteFunc(needed, func(pattern string, ring keyring) bool { return ring.equal(r.inherited(pattern)) })
	var entries []entry
	for depth := 2; depth >= 0; depth-- {
		var level []entry
		for _, pattern := range slices.Sorted(maps.Keys(needed)) {
			if len(needed.covering(pattern)) != depth {
				continue
			}
			sameKeys := func(e entry) bool { return r[e.Resources[0]].equal(r[pattern]) }
			if i := slices.IndexFunc(level, sameKeys); i >= 0 {
				level[i].Resources = append(level[i].Resources, pattern)
			} else {
				level = append(level, entry{Resources: []string{pattern}, Providers: r[pattern].providers()})
			}
		}
		entries = append(entries, level...)
	}
	return entries
}

func (r rules) render() (string, error) {
	entries := r.entries()
	if err := checkPluginNames(entries); err != nil {
		return "", fmt.Errorf("the change needs a step in which %w: "+
			"give the resources that move an item of their own, whose kms provider has a new name", err)
	}
	return render(entries)
}
