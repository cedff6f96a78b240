package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// alwaysKept is how many restorable snapshots stay whatever their age. Without it, the first snapshot after
// a long outage would replace all others, though it may hold the very damage that the outage did.
const alwaysKept = 3

// isExpired measures from a good snapshot and not from now, so that one can never expire itself.
func (a *agent) isExpired(at time.Time, good scheduled) bool {
	return a.Keep > 0 && at.Before(good.at.Add(-a.Keep))
}

// oldestKept gives the time of the last of the snapshots that always stay, or the zero time if there are
// too few. local is sorted newest first; present tells whether one is in the place that is being pruned.
func (a *agent) oldestKept(local []scheduled, good scheduled, present func(scheduled) bool) time.Time {
	kept := 0
	for _, file := range local {
		if !file.at.After(good.at) && present(file) && a.store.isRestorable(file) {
			if kept++; kept == alwaysKept {
				return file.at
			}
		}
	}
	return time.Time{}
}

func (a *agent) pruneDisk(good scheduled) error {
	local, err := a.store.list()
	oldestKept := a.oldestKept(local, good, func(scheduled) bool { return true })
	for _, file := range local {
		if a.isExpired(file.at, good) && file.at.Before(oldestKept) {
			a.log("pruning %s", file.name)
			err = errors.Join(err, os.Remove(a.store.path(file.name)))
		}
	}
	if err != nil {
		return fmt.Errorf("pruning old snapshots: %w", err)
	}
	return nil
}

// pruneBucket takes other hosts' snapshots too, or those of a host that left would stay for ever.
func (a *agent) pruneBucket(ctx context.Context, bucket *Bucket, stored map[string]bool, good scheduled) error {
	local, err := a.store.list()
	if err != nil {
		return err
	}
	oldestKept := a.oldestKept(local, good, func(file scheduled) bool { return stored[file.name] })
	for name := range stored {
		if at, ours := scheduledTime(name, a.Lineage); ours && a.isExpired(at, good) && at.Before(oldestKept) {
			if err := bucket.Delete(ctx, name); err != nil {
				return err
			}
			a.log("pruned %s from %s", name, bucket)
		}
	}
	return nil
}
