package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// Version is a release of Kubernetes or etcd.
type Version struct{ Major, Minor, Patch int }

var versionSuffix = regexp.MustCompile(`^[-+][0-9a-z.+-]+$`)

// ParseVersion reads x.y.z, with or without a leading v and a suffix such as -rancher1-1.
func ParseVersion(text string) (Version, error) {
	v, hasPatch, ok := parseLoosely(text)
	if !ok || !hasPatch {
		return Version{}, fmt.Errorf("%q is not a version such as %s", text, DefaultKubernetes)
	}
	return v, nil
}

// parseLoosely also reads x.y. The library ignores whatever follows the numbers, so it would take 1.34.1O for 1.34.1.
func parseLoosely(text string) (v Version, hasPatch, ok bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return Version{}, false, false
	}
	numbers := parsed.Components()
	hasPatch = len(numbers) == 3
	suffix := strings.TrimLeft(strings.TrimPrefix(text, "v"), "0123456789.")
	switch {
	case len(numbers) > 3, slices.Max(numbers) > 9999:
	case strings.Count(strings.TrimSuffix(text, suffix), ".") >= len(numbers): // a stray dot
	case suffix == "", hasPatch && versionSuffix.MatchString(suffix):
		return Version{int(parsed.Major()), int(parsed.Minor()), int(parsed.Patch())}, hasPatch, true
	}
	return Version{}, false, false
}

func (v Version) String() string { return fmt.Sprintf("v%d.%d.%d", v.Major, v.Minor, v.Patch) }

// Compare is negative if v is older than w, positive if it is newer, and 0 if they are equal.
func (v Version) Compare(w Version) int {
	return cmp.Or(cmp.Compare(v.Major, w.Major), cmp.Compare(v.Minor, w.Minor), cmp.Compare(v.Patch, w.Patch))
}

func (v Version) sameMinor(w Version) bool { return v.Major == w.Major && v.Minor == w.Minor }

func newestPatch(v Version) (Version, bool) {
	for _, s := range SupportedVersions() {
		if s.sameMinor(v) {
			return s, true
		}
	}
	return Version{}, false
}

// UpgradePath lists the versions to run after from, one for each minor, ending in to. It is empty if they are equal.
func UpgradePath(from, to Version) []Version {
	if from == to {
		return nil
	}
	var path []Version
	for _, v := range SupportedVersions() {
		if v.Minor > from.Minor && v.Minor < to.Minor {
			path = append(path, v)
		}
	}
	return append(path, to)
}

// NextEtcd is the next safe hop from running towards wanted, or running if that is not older.
func NextEtcd(running, wanted Version) Version {
	if running.Compare(wanted) >= 0 {
		return running
	}
	for _, step := range etcdReleases {
		if step.Minor < wanted.Minor && running.Compare(step) < 0 && !mayLeaveMinor(running, step) {
			return step
		}
	}
	return wanted
}

// mayLeaveMinor reports whether running is of step's minor and has the fixes that the next minor relies on.
func mayLeaveMinor(running, step Version) bool {
	return running.sameMinor(step) && running.Patch >= etcdUpgradeFloor[running.Minor]
}
