package plan

import (
	"strconv"
	"strings"
	"testing"

	"rke/internal/pure/config"
)

// canLock takes a word a host: its roles' initials, then - if it is down and x if it has departed.
func canLock(hosts string) bool {
	w := &World{}
	for i, word := range strings.Fields(hosts) {
		h := &Host{Departed: strings.Contains(word, "x")}
		h.Engine.ID = strconv.Itoa(i)
		for _, role := range []string{config.RoleEtcd, config.RoleControlPlane, config.RoleWorker} {
			if strings.Contains(word, role[:1]) {
				h.Node.Role = append(h.Node.Role, role)
			}
		}
		if strings.Contains(word, "-") {
			h.Unreachable = "it is down"
		}
		w.Hosts = append(w.Hosts, h)
	}
	reachable, majority := w.lockMajority()
	return len(reachable) >= majority
}

func TestLockMajority(t *testing.T) {
	t.Parallel()
	for hosts, want := range map[string]bool{
		"ec- ec ec":      true,
		"ec- ec- ec":     false,
		"ec w- w-":       true,
		"ec c-":          true,
		"ec- c":          false,
		"ec ec-":         false,
		"ec ec-x ec-x":   true,
		"e e e- c c- c-": true,
	} {
		if got := canLock(hosts); got != want {
			t.Errorf("%q: got %t, want %t", hosts, got, want)
		}
	}
}

func TestRunsThatSeeDifferentHostsNeverBothLock(t *testing.T) {
	t.Parallel()
	for _, roles := range [][]string{
		{"ec", "c"}, {"ec", "ec", "ec", "c"}, {"e", "e", "c", "c"}, {"e", "e", "e", "c", "c", "c"},
	} {
		for split := range 1 << len(roles) {
			var sides [2]string
			for i, role := range roles {
				sides[split>>i&1] += role + " "
				sides[1-split>>i&1] += role + "- "
			}
			if canLock(sides[0]) && canLock(sides[1]) {
				t.Errorf("both %q and %q can lock", sides[0], sides[1])
			}
		}
	}
}
