package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rke/internal/pure/config"
)

func TestHostsWithOneFaultAreOneError(t *testing.T) {
	w := &World{}
	var faults []string
	for i := range 5000 {
		n := config.Node{Address: fmt.Sprintf("198.18.%d.%d", i/250, i%250+1), HostnameOverride: fmt.Sprint("n", i)}
		w.Hosts = append(w.Hosts, &Host{Node: n})
		faults = append(faults, fmt.Sprintf("%s (%s) is down: %[2]s:22 is silent. Bring it back", n.Name(), n.Address))
	}
	faults[1] = "n1 has a full disk"
	want := []string{
		"n0 (198.18.0.1) is down: 198.18.0.1:22 is silent (the same on n2, n3, n4, n5, n6, n7, n8 and 4991 more). " +
			"Bring it back",
		"n1 has a full disk",
	}
	if got := w.MergeAlike(faults); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestTheLastLineHasTheCauseAndTheCure(t *testing.T) {
	for text, want := range map[string]string{
		"etcd is down": "etcd is down. " + UsualCure,
		"it exits. From the log of kubelet:\n  starting\n  no flag": "it exits (no flag). " + UsualCure,
		"the disk is full\n  df\nFree some space":                   "the disk is full (df). Free some space",
	} {
		if lines := concludeFailure(text); lines[len(lines)-1] != want {
			t.Errorf("%q gives %q", text, lines)
		}
	}
}

func TestOnlyASilentHostIsCalledDown(t *testing.T) {
	for want, h := range map[string]Host{
		"is down":            {Unreachable: "timed out"},
		"is up":              {Unreachable: "login refused", Answers: true},
		"could not be asked": {Unreachable: "unusable SSH key", NotAsked: true},
		"has a full disk":    {Unreachable: "write: no space left on device", Answers: true},
	} {
		if got := h.absence(); !strings.Contains(got, want) || strings.Contains(got, "delete") != (want == "is down") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestGatheredStepsTellTheirManner(t *testing.T) {
	var steps Gathering
	for i := range 9 {
		host := fmt.Sprint(i)
		steps.Add("Start etcd on "+host, host, "", Plainly)
		steps.Add("Erase "+host, host, ": it left", ForGood)
	}
	for _, host := range []string{"a", "b", "a", "b"} {
		steps.Add("Restart etcd on "+host, host, "", InTurn)
	}
	want := []string{
		"Start etcd on 0, 1, 2, 3, 4, 5, 6 and 2 more",
		"Erase 0, 1, 2, 3, 4, 5, 6, 7, 8: it left",
		"Restart etcd on a, b in turn, 2 times",
	}
	if got := steps.Lines(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
