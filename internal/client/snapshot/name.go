// Package snapshot writes, verifies and stores etcd snapshots in RKE1's zip layout, and takes them on a schedule.
package snapshot

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"rke/internal/pure/machine"
)

// Extension follows a snapshot's name in a directory or a bucket.
const Extension = ".zip"

// RKE1Bundle is the file of certificates that RKE1 put beside its snapshots.
const RKE1Bundle = "pki.bundle.tar.gz"

const (
	maxNameBytes    = 200 // leaves room in a file name for suffixes
	maxNodeBytes    = 128
	scheduledSuffix = "_etcd"
	safetyPrefix    = "rke_before_change_"
	safetyStamp     = "2006-01-02T15:04:05.000Z"
)

// CheckName refuses a name that could not be the name of one file.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("the snapshot name is empty")
	case len(name) > maxNameBytes:
		return fmt.Errorf("the snapshot name has %d bytes; the limit is %d", len(name), maxNameBytes)
	case strings.ContainsAny(name, `/\`):
		return fmt.Errorf("snapshot name %q holds a slash; give a name, not a path", name)
	case strings.HasPrefix(name, "."):
		return fmt.Errorf("snapshot name %q begins with a dot; choose another", name)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("snapshot name %q holds a character that cannot be printed; choose another", name)
	}
	return nil
}

// NameOf returns the name of the snapshot in a file, or false for the files that lie beside snapshots.
func NameOf(file string) (string, bool) {
	name := strings.TrimSuffix(file, Extension)
	return name, CheckName(name) == nil && file != RKE1Bundle && !strings.HasSuffix(file, ".rkestate")
}

// ManualName is the default name of a one-off snapshot.
func ManualName(at time.Time) string { return "rke_etcd_snapshot_" + at.Format(time.RFC3339) }

// ScheduledName is how the name of a scheduled snapshot begins. RKE1's end there; ours go on with
// _<lineage>_<node>, so that hosts and clusters can share a folder.
func ScheduledName(at time.Time) string { return at.UTC().Format(time.RFC3339) + scheduledSuffix }

// IsScheduled tells whether pruning could take this name for one of the lineage's scheduled snapshots.
func IsScheduled(name, lineage string) bool {
	_, ours := scheduledTime(name, lineage)
	return ours
}

// IsScheduledByRKE1 tells whether RKE1's schedule could have given a snapshot this name.
func IsScheduledByRKE1(name string) bool {
	stamp, suffixed := strings.CutSuffix(name, scheduledSuffix)
	_, err := time.Parse(time.RFC3339, stamp)
	return suffixed && err == nil
}

// ScheduleOf reads the name of any cluster's scheduled snapshot. mark tells clusters apart, and is "" for RKE1.
func ScheduleOf(name string) (mark string, at time.Time, ok bool) {
	stamp, rest, suffixed := strings.Cut(name, scheduledSuffix)
	at, err := time.Parse(time.RFC3339, stamp)
	mark, _, marked := strings.Cut(strings.TrimPrefix(rest, "_"), "_")
	return mark, at, suffixed && err == nil && (rest == "" || rest[0] == '_' && marked)
}

// SafetyName names a snapshot that a cluster takes before a risky change.
func SafetyName(at time.Time, lineage string) string {
	return safetyPrefix + at.UTC().Format(safetyStamp) + strings.TrimSuffix(machine.LineageMark(lineage), "_")
}

// TakeoverName names the last snapshot from a cluster's time under RKE1. It is never pruned.
func TakeoverName(at time.Time) string { return safetyPrefix + at.UTC().Format(safetyStamp) + "_rke1" }

// IsSafety tells whether SafetyName could have given this name to one of the lineage's snapshots.
func IsSafety(name, lineage string) bool {
	stamp, _, _ := strings.Cut(strings.TrimPrefix(name, safetyPrefix), "_")
	at, err := time.Parse(safetyStamp, stamp)
	return err == nil && name == SafetyName(at, lineage)
}

func scheduledName(at time.Time, lineage, node string) string {
	return ScheduledName(at) + machine.LineageMark(lineage) + node[:min(len(node), maxNodeBytes)]
}

func scheduledTime(name, lineage string) (at time.Time, ours bool) {
	stamp, _, marked := strings.Cut(name, scheduledSuffix+machine.LineageMark(lineage))
	at, err := time.Parse(time.RFC3339, stamp)
	return at, marked && err == nil
}
