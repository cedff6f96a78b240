package encryption

import (
	"fmt"
	"slices"
)

// Stage is one step of a transition: roll Config to every API server, then rewrite these resources.
type Stage struct {
	Config  string   `json:"config"`
	Rewrite []string `json:"rewrite,omitempty"`
}

// Transition returns the stages that lead from one config to another, none if they are the same text.
// Every API server can read a key before any writes with it, and a key goes only after a rewrite.
func Transition(from, to string) ([]Stage, error) {
	if from == to {
		return nil, nil
	}
	before, err := parse(from)
	if err != nil {
		return nil, fmt.Errorf("the running encryption config: %w", err)
	}
	after, err := parse(to)
	if err != nil {
		return nil, fmt.Errorf("the new encryption config: %w", err)
	}
	c, err := compare(before, after)
	if err != nil {
		return nil, err
	}
	var stages []Stage
	if c.newWriter {
		config, err := c.reading.render()
		if err != nil {
			return nil, err
		}
		stages = append(stages, Stage{Config: config})
	}
	if !c.dropsKey {
		return append(stages, Stage{Config: to, Rewrite: c.rewrite}), nil
	}
	config, err := c.writing.render()
	if err != nil {
		return nil, err
	}
	return append(stages, Stage{Config: config, Rewrite: c.rewrite}, Stage{Config: to}), nil
}

// change is what separates two configs.
type change struct {
	newWriter bool  // something will be written with a key that cannot be read yet
	dropsKey  bool  // something may be stored with a key that will go
	reading   rules // writes the old way and reads both
	writing   rules // writes the new way and reads both
	rewrite   []string
}

func compare(before, after rules) (change, error) {
	c := change{reading: rules{}, writing: rules{}}
	for _, pattern := range patternsOfBoth(before, after) {
		old, next := before.keys(pattern), after.keys(pattern)
		if err := checkReusedNames(old, next); err != nil {
			return change{}, err
		}
		c.reading[pattern] = old.with(next[0])
		c.writing[pattern] = keyring{next[0]}.with(old...)
		c.newWriter = c.newWriter || !old.has(next[0])
		c.dropsKey = c.dropsKey || !next.hasAll(old)
		if !next.hasAll(old) || !next[0].is(old[0]) {
			c.rewrite = append(c.rewrite, pattern)
		}
	}
	return c, nil
}

// checkReusedNames refuses two keys under one name. Stored values name their key, and AES-CBC can
// "decrypt" with the wrong one, so the API server could not be relied on to tell them apart.
func checkReusedNames(old, next keyring) error {
	for _, k := range next {
		sameName := func(o key) bool { return o.kind == k.kind && o.name == k.name && !k.is(o) }
		if !slices.ContainsFunc(old, sameName) || old.has(k) {
			continue
		}
		part := "secret"
		if k.plugin != nil {
			part = "endpoint"
		}
		return fmt.Errorf("the %s of %s key %q differs from the one that the cluster's data is encrypted with: "+
			"give the new key a new name", part, k.kind, k.name)
	}
	return nil
}
