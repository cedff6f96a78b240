package backup

import (
	"slices"
	"strings"
	"testing"
	"time"

	"rke/docker"
)

func TestAHandoverDropsOnlyWhatHasAStandIn(t *testing.T) {
	// 06:00 is a scheduled snapshot of that time, 06:00x another cluster's, and 06:00! one that is cut short.
	entries := func(node, list string) (files []docker.Entry) {
		for name := range strings.FieldsSeq(list) {
			file := docker.Entry{Name: name, Size: 1000}
			if strings.HasSuffix(name, "!") {
				file.Size = 10
			}
			if name[2] == ':' {
				file.Name = "2030-01-01T" + name[:5] + ":00Z_etcd_0a" + strings.Trim(name[5:], "!") + "_" + node + ".zip"
			}
			files = append(files, file)
		}
		return files
	}
	for name, c := range map[string]struct{ leaver, receivers, moved string }{
		"hosts in step":              {"00:00 06:00 12:00", "00:00 06:00 12:00", "12:00"},
		"hosts out of step":          {"03:00 09:00 15:00", "00:00 06:00 12:00", "15:00"},
		"a new host":                 {"00:00 06:00 12:00", "11:00", "00:00 06:00 12:00"},
		"the last before a restore":  {"11:00", "06:00 12:00", "11:00"},
		"a gap in theirs":            {"06:00 12:00", "00:00 12:00", "06:00 12:00"},
		"theirs is cut short":        {"00:00 06:00", "00:00! 06:00", "00:00 06:00"},
		"theirs is another's":        {"00:00 06:00", "00:00x", "00:00 06:00"},
		"a name proves no content":   {"mine.zip mine.rkestate", "mine.zip mine.rkestate", "mine.zip mine.rkestate"},
		"RKE1's bundle is on each":   {"pki.bundle.tar.gz", "pki.bundle.tar.gz", ""},
		"RKE1's bundle is only here": {"pki.bundle.tar.gz", "", "pki.bundle.tar.gz"},
	} {
		got := uncovered(entries("a", c.leaver), entries("b", c.receivers), 6*time.Hour)
		if want := entries("a", c.moved); !slices.Equal(got, want) {
			t.Errorf("%s: moves %v, want %v", name, got, want)
		}
	}
}
