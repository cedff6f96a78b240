package report

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"rke/docker"
	"rke/hosts"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/preflight"
	"rke/internal/tools/parallel"
	"rke/templates"
)

const (
	phasePreflight = "preflight"
	// registryTimeout outlasts Docker's own, whose message says more.
	registryTimeout = 20 * time.Second
)

// Preflight finds what would make a change fail, before anything is changed. It logs the warnings.
func (r *Reporter) Preflight(ctx context.Context, o preflight.Options) error {
	report, err := r.checkHosts(ctx, o)
	if err != nil {
		return err
	}
	var warnings []string
	for _, warning := range report.Warnings {
		warnings = append(warnings, warning.String())
	}
	for _, warning := range r.World.MergeAlike(warnings) {
		r.Log.Warnf("[%s] %s", phasePreflight, warning)
	}
	if len(report.Problems) == 0 {
		return nil
	}
	problems := r.problemsOf(report)
	last := fmt.Sprintf("Preflight found %d problem(s). %s", len(report.Problems), problems[0])
	return append(problems[1:], last)
}

// PreflightReport is Preflight on its own. It also asks about every image, and counts the hosts that `up` would
// go on without.
func (r *Reporter) PreflightReport(ctx context.Context, o preflight.Options) (preflight.Report, error) {
	o.AllImages = true
	report, err := r.checkHosts(ctx, o)
	for _, h := range r.World.Wanted(plan.AnyNode) {
		switch {
		case h.Frozen:
		case !h.Seen() && !r.World.Joins(h):
			r.addUnreachable(&report, h)
		case h.Foreign != "":
			report.Add(h, true, "in use by another cluster", "it holds "+h.Foreign,
				"if that is your cluster, run `rke util get-state-file`; "+
					"to erase it, run `rke up --clean-host "+h.Name()+"`")
		}
	}
	report.Sort()
	return report, err
}

func (r *Reporter) problemsOf(report preflight.Report) (problems plan.Problems) {
	for _, problem := range report.Problems {
		problems = append(problems, problem.String())
	}
	return r.World.MergeAlike(problems)
}

// MissesNewHost reports whether preflight is sure to refuse, and should do so before the planner
// names just one host. The ownership gate speaks first, since the state file may be the wrong one.
func (r *Reporter) MissesNewHost() bool {
	return len(r.unreachableNewHosts()) > 0 && r.World.Ownership() == nil
}

func (r *Reporter) unreachableNewHosts() []*plan.Host {
	w := r.World
	return slices.DeleteFunc(w.Wanted(plan.AnyNode), func(h *plan.Host) bool { return h.Seen() || !w.Joins(h) })
}

// Faults are the problems that preflight finds without asking the hosts anything more, or nil.
func (r *Reporter) Faults(o preflight.Options) error {
	if problems := r.problemsOf(r.checkSeen(o)); len(problems) > 0 {
		return problems
	}
	return nil
}

// checkSeen makes the checks that ask nothing more of the hosts.
func (r *Reporter) checkSeen(o preflight.Options) preflight.Report {
	report := preflight.Report{Problems: []preflight.Finding{}, Warnings: []preflight.Finding{}}
	for _, h := range r.unreachableNewHosts() {
		r.addUnreachable(&report, h)
	}
	preflight.New(r.World, o).Check(&report)
	report.Sort()
	return report
}

func (r *Reporter) checkHosts(ctx context.Context, o preflight.Options) (preflight.Report, error) {
	report := r.checkSeen(o)
	addons, err := r.Observer.Addons(ctx)
	if err != nil {
		return report, err
	}
	task := r.Progress.Begin(phasePreflight, "", "Checking the hosts, their ports and the images")
	checker := preflight.New(r.World, o)
	var failures []preflight.FailedPull
	var asking sync.WaitGroup
	asking.Go(func() { failures = r.askRegistries(ctx, checker.Pulls(podImages(r.World.Config, addons))) })
	r.tryPorts(ctx, checker.Trials(), &report)
	checker.CheckAddressIsFree(&report, func(h *plan.Host, device, address string) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, fleet.StepTimeout)
		defer cancel()
		return r.Fleet.Get(h.Node.Address).Docker.HolderOf(ctx, device, address)
	})
	asking.Wait()
	report.AddFailedPulls(failures)
	report.Sort()
	task.End(context.Cause(ctx))
	return report, context.Cause(ctx)
}

func podImages(c *config.Cluster, addons []templates.Addon) []string {
	images := []string{c.Images().Pause}
	for _, addon := range addons {
		if !addon.User {
			images = append(images, templates.Images(addon)...)
		}
	}
	return images
}

func (r *Reporter) askRegistries(ctx context.Context, pulls []preflight.Pull) (failures []preflight.FailedPull) {
	errs := parallel.Each(r.Fleet.Concurrency, pulls, func(p preflight.Pull) error {
		ctx, cancel := context.WithTimeout(ctx, registryTimeout)
		defer cancel()
		return r.Fleet.Get(p.Host.Node.Address).Docker.CanPull(ctx, p.Image, p.Host.Engine.Arch)
	})
	for i, err := range errs {
		if err != nil {
			failures = append(failures, failedPull(pulls[i], err))
		}
	}
	return failures
}

func failedPull(pull preflight.Pull, err error) preflight.FailedPull {
	if e, ok := errors.AsType[*docker.PullError](err); ok {
		return preflight.FailedPull{Pull: pull, Cause: e.Cause, Remedy: e.Remedy, Answer: daemonSays(e.Err)}
	}
	return preflight.FailedPull{
		Pull: pull, Cause: "it could not be looked up", Unsure: true,
		Remedy: "try `docker pull` on the host", Answer: daemonSays(err),
	}
}

func daemonSays(err error) string {
	return strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "Error response from daemon: ")), " ")
}

func (r *Reporter) addUnreachable(report *preflight.Report, h *plan.Host) {
	err := r.Observer.Failure(h)
	if e, ok := errors.AsType[*hosts.Error](err); ok {
		detail := e.Detail
		if e.Via != "" {
			detail = "at bastion " + e.Via + ", " + detail
		}
		report.Add(h, true, string(e.Cause), detail, e.Remedy)
	} else if e, ok := errors.AsType[*docker.PullError](err); ok {
		report.AddFailedPulls([]preflight.FailedPull{failedPull(preflight.Pull{Host: h, Image: e.Image}, e)})
	} else {
		report.Add(h, true, "cannot be read", h.Unreachable,
			"check that `docker run` works on the host, and that it runs Linux")
	}
}
