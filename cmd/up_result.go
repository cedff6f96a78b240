package cmd

import (
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/plan"
	"rke/internal/report"
)

// upResult is the JSON of `rke up`.
type upResult struct {
	Success bool `json:"success"`
	// Changed is set if the run had something to change, even if it then failed.
	Changed           bool   `json:"changed"`
	KubernetesVersion string `json:"kubernetesVersion"`
	StateFile         string `json:"stateFile"`
	Kubeconfig        string `json:"kubeconfig"`
	// Summary has the effects of the steps that were begun.
	Summary  []plan.Effect `json:"summary"`
	Warnings []string      `json:"warnings"`
	Errors   []string      `json:"errors"`
}

// withResult is withFiles for `up`. With --output json it prints how that went, whatever failed.
func (a *app) withResult(c *cli.Context, do func(*cluster.Cluster) error) error {
	if !wantsJSON(c) {
		return a.withFiles(c, needs{}, do)
	}
	out := a.dataOutput()
	result := upResult{Summary: []plan.Effect{}, Warnings: []string{}, Errors: []string{}}
	err := a.withFiles(c, needs{}, func(opened *cluster.Cluster) error {
		err := do(opened)
		result.Changed, result.KubernetesVersion = opened.HasLock(), opened.World().Record.Pinned.KubernetesVersion
		result.Summary = opened.World().Journal.Effects()
		result.StateFile, result.Kubeconfig = opened.Paths.State, opened.Paths.Kubeconfig
		result.Warnings = append(result.Warnings, report.Notices(opened.World())...)
		return err
	})
	if result.Success = err == nil; err != nil {
		result.Errors = strings.Split(strings.TrimSpace(err.Error()), "\n")
	}
	a.endProgress()
	return errors.Join(err, printJSON(out, result))
}

// followJournal lets a command that may change the cluster say what it has changed.
func (a *app) followJournal(c *cli.Context, opened *cluster.Cluster) {
	takesLock := slices.ContainsFunc(c.Command.Flags, func(f cli.Flag) bool { return f.Names()[0] == "lock-timeout" })
	takesSteps := takesLock && c.Command.Name != "plan" && !c.Bool("dry-run") && !c.Bool("init")
	// The containers of --dind are made and removed outside the journal.
	where, _ := placementOf(c)
	a.journal = func() (plan.Journal, bool) {
		journal := opened.World().Journal
		return journal, takesSteps && (where != inDind || !journal.Empty())
	}
}

func (a *app) changes() []string  { return a.fromJournal(plan.Journal.Changes) }
func (a *app) standing() []string { return a.fromJournal(plan.Journal.Standing) }

func (a *app) fromJournal(tell func(plan.Journal) []string) []string {
	if a.journal != nil {
		if journal, counts := a.journal(); counts {
			return tell(journal)
		}
	}
	return nil
}
