package snapshot

import (
	"testing"
	"time"
)

func TestSameRound(t *testing.T) {
	at := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	ours := scheduledName(at, "ours", "a")
	for other, want := range map[string]bool{
		scheduledName(at.Add(-time.Minute), "ours", "b"): true,
		scheduledName(at.Add(time.Hour), "ours", "b"):    false,
		scheduledName(at, "theirs", "b"):                 false,
		ScheduledName(at):                                false,
		at.Format(time.RFC3339):                          false,
		"before-upgrade":                                 false,
	} {
		if SameRound(ours, other, time.Hour) != want {
			t.Errorf("%s: want %t", other, want)
		}
	}
	if !SameRound(ScheduledName(at), ScheduledName(at.Add(time.Second)), time.Hour) || SameRound("a", "a", time.Hour) {
		t.Error("RKE1's names, or a name of the user's, are misjudged")
	}
}
