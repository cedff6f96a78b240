package cmd

import (
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/cluster"
)

// upResult is the JSON of `rke up`.
type upResult struct {
	Success bool `json:"success"`
	// Changed is set if the run had something to change, even if it then failed.
	Changed           bool     `json:"changed"`
	KubernetesVersion string   `json:"kubernetesVersion"`
	StateFile         string   `json:"stateFile"`
	Kubeconfig        string   `json:"kubeconfig"`
	Warnings          []string `json:"warnings"`
	Errors            []string `json:"errors"`
}

// withResult is withSession for `up`. With --output json it prints how that went, whatever failed.
func (a *app) withResult(c *cli.Context, n needs, do func(*cluster.Session) error) error {
	if !wantsJSON(c) {
		return a.withSession(c, n, do)
	}
	out := a.dataOutput()
	result := upResult{Warnings: []string{}, Errors: []string{}}
	err := a.withSession(c, n, func(s *cluster.Session) error {
		err := do(s)
		result.Changed, result.KubernetesVersion = s.HasLock(), s.World().Record.Pinned.KubernetesVersion
		result.StateFile, result.Kubeconfig = s.Paths.State, s.Paths.Kubeconfig
		result.Warnings = append(result.Warnings, s.Notices()...)
		return err
	})
	if result.Success = err == nil; err != nil {
		result.Errors = strings.Split(strings.TrimSpace(err.Error()), "\n")
	}
	a.endProgress()
	return errors.Join(err, printJSON(out, result))
}
