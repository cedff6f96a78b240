package backup

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestWhenBackupsAreOverdue(t *testing.T) {
	now := time.Now()
	fresh, late, old := now.Add(-time.Minute), now.Add(-119*time.Minute), now.Add(-121*time.Minute)
	for name, c := range map[string]struct {
		hosts []hostBackups
		want  string
	}{
		"one was missed":           {[]hostBackups{{saved: late, since: old, saveTrouble: "full"}}, ""},
		"two were missed":          {[]hostBackups{{saved: old, since: old}}, "was saved for 2 h"},
		"another host saves":       {[]hostBackups{{saved: old}, {saved: fresh}}, ""},
		"a new cluster":            {[]hostBackups{{since: late, uploads: true}}, ""},
		"never saved":              {[]hostBackups{{since: old}, {since: late}}, "was saved"},
		"no agent":                 {[]hostBackups{{}}, "no etcd host takes any"},
		"catching up":              {[]hostBackups{{saved: old, uploads: true, uploaded: old, started: fresh}}, ""},
		"restarted, still failing": {[]hostBackups{{saved: old, started: fresh, saveTrouble: "full"}}, "was saved"},
		"never uploaded":           {[]hostBackups{{saved: fresh, since: old, uploads: true}}, "was uploaded"},
		"nothing is known":         {[]hostBackups{{unknown: errors.New("timed out")}}, ""},
		"S3 is down": {
			[]hostBackups{{saved: fresh, started: fresh, uploads: true, uploaded: old, uploadTrouble: "refused"}},
			"was uploaded",
		},
	} {
		got := overdueBackups(c.hosts, time.Hour, now)
		if c.want == "" && len(got) > 0 || c.want != "" && (len(got) != 1 || !strings.Contains(got[0], c.want)) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
