package config

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Edit is a setting that differs between two files. A value is "" where the setting is absent.
type Edit struct {
	Key string `json:"key"`
	Old string `json:"old"`
	New string `json:"new"`
}

// EditsSince lists what differs from a recorded file, without what Redacted drops.
// A node that comes or goes is one edit, with its roles.
func (c *Cluster) EditsSince(recorded *Cluster) (edits []Edit) {
	before, after := recorded.settings(), c.settings()
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		edit, node := Edit{key, before[key], after[key]}, nodeOf(key)
		if node != "" && (before[node+".role"] == "" || after[node+".role"] == "") {
			if key != node+".role" {
				continue
			}
			edit.Key = node
		}
		// An entry that comes or goes brings the zero value of each of its keys.
		if both := edit.Old + edit.New; edit.Old != edit.New && both != "false" && both != "0" {
			edits = append(edits, edit)
		}
	}
	return edits
}

// settings goes through JSON, so that a file and its record have the same types.
func (c *Cluster) settings() map[string]string {
	var stored Cluster
	text, _ := json.Marshal(c.Redacted()) // as each save does
	_ = json.Unmarshal(text, &stored)
	stored.RotateCertificates, stored.RotateEncryptionKey = nil, false
	found := map[string]string{}
	walkSettings(reflect.ValueOf(stored), "", func(s Setting) {
		found[s.Path] = strings.TrimPrefix(found[s.Path]+", "+s.Value, ", ")
	})
	return found
}
