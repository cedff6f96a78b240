package plan

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestAFailedRunSaysWhatItChanged(t *testing.T) {
	t.Parallel()
	built := newRollout(t, "v1.33.13")
	for _, c := range []struct {
		failing  string
		says     []string
		conceals string
	}{
		{"Take a snapshot", []string{"Nothing was changed in the cluster"}, "made"},
		{
			"Restart kube-apiserver on n2",
			[]string{
				"Upgraded to: v1.34.9", "Restarted: etcd on n1, n2, n3; kube-apiserver",
				"perhaps done in part: Restart kube-apiserver on n2",
			},
			"Nothing was changed",
		},
	} {
		r := rollout{built.Copy(), t}
		if got := r.Journal.Standing(); len(got) != 1 || got[0] != "Nothing was changed" {
			t.Errorf("before the run: %q", got)
		}
		r.want("v1.34.9")
		_, problem := r.play(c.failing)
		r.Run.Forget() // as between the steps of --step-through
		got := strings.Join(r.Journal.Standing(), "\n")
		for _, text := range c.says {
			if problem == "" || !strings.Contains(got, text) || strings.Contains(got, c.conceals) {
				t.Errorf("%q failed with %q; want %q in\n%s", c.failing, problem, text, got)
			}
		}
	}
}

// A refusal can come after any step, so its text cannot know what was changed.
func TestOnlyTheJournalSaysThatNothingWasChanged(t *testing.T) {
	claim := regexp.MustCompile(`(?i)".*(nothing (was|has been) (changed|done|removed)|cluster was not changed)`)
	for _, dir := range []string{".", "../apply", "../backup", "../report", "../rke1", "../../cluster"} {
		files, _ := filepath.Glob(filepath.Join(dir, "*.go"))
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			if found := claim.Find(text); found != nil && file != "journal.go" && !strings.HasSuffix(file, "_test.go") {
				t.Errorf("%s has %s; leave that to Journal.Standing", file, found)
			}
		}
	}
}
