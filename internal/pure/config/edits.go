package config

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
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
	// An entry that comes or goes brings the zero value of each of its keys, which are no edits.
	before, after := recorded.settings(false), c.settings(false)
	allBefore, allAfter := recorded.settings(true), c.settings(true)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		edit, node := Edit{key, allBefore[key], allAfter[key]}, nodeOf(key)
		if node != "" && (before[node+".role"] == "" || after[node+".role"] == "") {
			if key != node+".role" {
				continue
			}
			edit.Key = node
		}
		if edit.Old != edit.New {
			edits = append(edits, Edit{edit.Key, discreet(key, edit.Old), discreet(key, edit.New)})
		}
	}
	return edits
}

var (
	// telling are the names under which people put credentials that the file does not declare as secrets.
	telling = regexp.MustCompile(`(?i)(header|snippet|[-_.]key$|licen[cs]e)`)
	// urlParts keeps a URL's scheme and host. A token may be in any other part.
	urlParts = regexp.MustCompile(`(\w+://)(?:\S*@)?([^/?#\s,]*)([^\s,]*)`)
)

// discreet is as much of a value as may stand in a plan, which goes to CI logs and reviews.
func discreet(key, value string) string {
	if value != "" && telling.MatchString(key) && value != "true" && value != "false" {
		return "(not shown)"
	}
	return urlParts.ReplaceAllStringFunc(value, func(url string) string {
		parts := urlParts.FindStringSubmatch(url)
		if len(parts[3]) > 1 {
			parts[3] = "/…"
		}
		return strings.Join(parts[1:], "")
	})
}

// settings goes through JSON, so that a file and its record have the same types.
func (c *Cluster) settings(withZeros bool) map[string]string {
	var stored Cluster
	text, _ := json.Marshal(c.Redacted()) // as each save does
	_ = json.Unmarshal(text, &stored)
	stored.RotateCertificates, stored.RotateEncryptionKey = nil, false
	found := map[string]string{}
	walkSettings(reflect.ValueOf(stored), "", withZeros, func(s Setting) {
		found[s.Path] = strings.TrimPrefix(found[s.Path]+", "+s.Value, ", ")
	})
	return found
}
