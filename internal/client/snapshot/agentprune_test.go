package snapshot

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheNewestFewOutlastAnOutage(t *testing.T) {
	db := database(t, clusterCA(t))
	synctest.Test(t, func(t *testing.T) {
		settings := schedule(t, time.Hour, 4*time.Hour)
		runFor(t, agentOf(t, settings, db), 4*time.Hour)
		wantTimes(t, settings, "00:02 01:02 02:02 03:02")

		// Neither a damaged file nor one from a wrong clock takes a good one's place.
		a := agentOf(t, settings, db)
		newest := a.store.path(scheduledName(time.Now().Add(-58*time.Minute), "cluster", "node1"))
		damaged := a.store.path(scheduledName(time.Now(), "cluster", "node1"))
		must(t, os.WriteFile(damaged, []byte(Label("cluster")), 0o600))
		must(t, os.Link(newest, a.store.path(scheduledName(time.Now().Add(19*time.Hour), "cluster", "node1"))))
		time.Sleep(10 * time.Hour)
		runFor(t, a, time.Minute)
		wantTimes(t, settings, "02:02 03:02 04:00 14:00 23:00")
	})
}

func TestSnapshotsWhoseKeysDoNotFitPruneNothing(t *testing.T) {
	good := database(t, clusterCA(t))
	lostKey := write{"/registry/secrets/a/b", "k8s:enc:aescbc:v1:lost:" + strings.Repeat("x", 32)}
	for complaint, db := range map[string][]byte{
		lostKey.key:        database(t, clusterCA(t), lostKey),
		"no Kubernetes CA": database(t, manyWrites(1)...),
	} {
		synctest.Test(t, func(t *testing.T) {
			settings := schedule(t, time.Hour, time.Hour)
			runFor(t, agentOf(t, settings, good), 3*time.Hour)
			a := agentOf(t, settings, db)
			runFor(t, a, 3*time.Hour)
			wantTimes(t, settings, "00:02 01:02 02:02 03:02 04:02 05:02")
			status, err := statusIn(settings.Dir)
			if err != nil || !strings.Contains(status.LastError, complaint) {
				t.Errorf("the status is %+v (%v), want %q in it", status, err, complaint)
			}
			if hasLabel(a.store.path(status.LastName), "cluster") {
				t.Error("it is labelled as restorable")
			}
		})
	}
}

func TestAnotherLineagesStatusIsDropped(t *testing.T) {
	db := database(t, clusterCA(t))
	synctest.Test(t, func(t *testing.T) {
		settings, began := schedule(t, time.Hour, time.Hour), time.Now()
		for _, c := range []struct {
			lineage string
			since   time.Duration
		}{{"cluster", 0}, {"cluster", 0}, {"rehearsal", 2 * time.Minute}} {
			settings.Lineage = c.lineage
			runFor(t, agentOf(t, settings, db), time.Minute)
			if status, err := statusIn(settings.Dir); err != nil || status.Since.Sub(began) != c.since {
				t.Errorf("%s: the status is %+v (%v)", c.lineage, status, err)
			}
		}
	})
}
