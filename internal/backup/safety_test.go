package backup

import (
	"slices"
	"testing"
	"time"

	"rke/internal/client/snapshot"
)

func TestOnlyTheLineagesOldestSafetySnapshotsGo(t *testing.T) {
	day := func(n int) time.Time { return time.Date(2026, 1, n, 0, 0, 0, 0, time.UTC) }
	// The clock was set back, so the one just taken sorts first.
	v := safetySaver{saver: saver{name: snapshot.SafetyName(day(1), "ours"), lineage: "ours"}}
	names := []string{"mine", snapshot.TakeoverName(day(1)), snapshot.SafetyName(day(1), "theirs")}
	for n := keptSafetySnapshots + 1; n > 0; n-- {
		names = append(names, snapshot.SafetyName(day(n), "ours"))
	}
	if got, want := v.surplus(names), []string{snapshot.SafetyName(day(2), "ours")}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
