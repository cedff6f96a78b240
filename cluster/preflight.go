package cluster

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
	"rke/internal/plan"
	"rke/internal/pure/preflight"
	"rke/templates"
)

const (
	phasePreflight = "preflight"
	// registryTimeout outlasts Docker's own, whose message says more.
	registryTimeout = 20 * time.Second
)

// PreflightOptions switch checks off.
type PreflightOptions = preflight.Options

// Preflight finds what would make a change fail, before anything is changed. It logs the warnings.
func (s *Session) Preflight(ctx context.Context, o PreflightOptions) error {
	report, err := s.checkHosts(ctx, o)
	if err != nil {
		return err
	}
	for _, warning := range report.Warnings {
		s.Log.Warnf("[%s] %s", phasePreflight, warning)
	}
	if len(report.Problems) == 0 {
		return nil
	}
	return append(problemsOf(report), fmt.Sprintf("Preflight found %d problem(s), so nothing was changed", len(report.Problems)))
}

// PreflightReport is Preflight on its own. It also counts the hosts that `up` would go on without.
func (s *Session) PreflightReport(ctx context.Context, o PreflightOptions) (preflight.Report, error) {
	report, err := s.checkHosts(ctx, o)
	checker := preflight.New(s.world, o)
	for _, h := range s.world.Wanted(plan.AnyNode) {
		switch {
		case h.Frozen:
		case !h.Seen() && !checker.IsNew(h):
			s.addUnreachable(&report, h)
		case h.Foreign != "":
			report.Add(h, true, "in use by another cluster", "it holds "+h.Foreign,
				"if that is your cluster, run `rke util get-state-file`; to erase it, run `rke up --clean-host "+h.Name()+"`")
		}
	}
	report.Sort()
	return report, err
}

func problemsOf(report preflight.Report) (problems Problems) {
	for _, problem := range report.Problems {
		problems = append(problems, problem.String())
	}
	return problems
}

// missesNewHost reports whether preflight is sure to refuse, and should do so before the planner
// names just one host. The ownership gate speaks first, since the state file may be the wrong one.
func (s *Session) missesNewHost() bool {
	return len(s.unreachableNewHosts()) > 0 && s.world.Ownership() == nil
}

func (s *Session) unreachableNewHosts() []*plan.Host {
	checker := preflight.New(s.world, PreflightOptions{})
	return slices.DeleteFunc(s.world.Wanted(plan.AnyNode), func(h *plan.Host) bool { return h.Seen() || h.Frozen || !checker.IsNew(h) })
}

// checkSeen makes the checks that ask nothing more of the hosts.
func (s *Session) checkSeen(o PreflightOptions) preflight.Report {
	report := preflight.Report{Problems: []preflight.Finding{}, Warnings: []preflight.Finding{}}
	for _, h := range s.unreachableNewHosts() {
		s.addUnreachable(&report, h)
	}
	preflight.New(s.world, o).Check(&report)
	report.Sort()
	return report
}

func (s *Session) checkHosts(ctx context.Context, o PreflightOptions) (preflight.Report, error) {
	report := s.checkSeen(o)
	if err := s.loadAddons(ctx); err != nil {
		return report, err
	}
	task := s.Progress.Begin(phasePreflight, "", "Checking the hosts, their ports and the images")
	checker := preflight.New(s.world, o)
	var failures []preflight.FailedPull
	var asking sync.WaitGroup
	asking.Go(func() { failures = s.askRegistries(ctx, checker.Pulls(s.podImages())) })
	s.tryPorts(ctx, checker.Trials(), &report)
	asking.Wait()
	report.AddFailedPulls(failures)
	report.Sort()
	task.End(context.Cause(ctx))
	return report, context.Cause(ctx)
}

func (s *Session) podImages() []string {
	images := []string{s.world.Config.Images().Pause}
	for _, addon := range s.addons {
		if !addon.User {
			images = append(images, templates.Images(addon)...)
		}
	}
	return images
}

func (s *Session) askRegistries(ctx context.Context, pulls []preflight.Pull) (failures []preflight.FailedPull) {
	errs := each(len(pulls)+1, pulls, func(p preflight.Pull) error {
		ctx, cancel := context.WithTimeout(ctx, registryTimeout)
		defer cancel()
		return s.fleet.get(p.Host.Node.Address).CanPull(ctx, p.Image, p.Host.Engine.Arch)
	})
	for i, err := range errs {
		if e, ok := errors.AsType[*docker.PullError](err); ok {
			failures = append(failures, preflight.FailedPull{Pull: pulls[i], Cause: e.Cause, Remedy: e.Remedy, Answer: daemonSays(e.Err)})
		} else if err != nil {
			failures = append(failures, preflight.FailedPull{Pull: pulls[i], Cause: "it could not be looked up", Unsure: true,
				Remedy: "try `docker pull` on the host", Answer: daemonSays(err)})
		}
	}
	return failures
}

func daemonSays(err error) string {
	return strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "Error response from daemon: ")), " ")
}

func (s *Session) addUnreachable(report *preflight.Report, h *plan.Host) {
	err := s.fleet.failure(h.Node.Address)
	if e, ok := errors.AsType[*hosts.Error](err); ok {
		detail := e.Detail
		if e.Via != "" {
			detail = "at bastion " + e.Via + ", " + detail
		}
		report.Add(h, true, string(e.Cause), detail, e.Remedy)
	} else if e, ok := errors.AsType[*docker.PullError](err); ok {
		report.AddFailedPulls([]preflight.FailedPull{{
			Pull: preflight.Pull{Host: h, Image: e.Image}, Cause: e.Cause, Remedy: e.Remedy, Answer: daemonSays(e.Err),
		}})
	} else {
		report.Add(h, true, "cannot be read", h.Unreachable, "check that `docker run` works on the host, and that it runs Linux")
	}
}

// onReadFailure returns what to do, off the main goroutine, if a host cannot be read. The operator
// hears of it at once, and if it settles the run's fate, nobody waits for hosts that may be booting.
func (s *Session) onReadFailure(h *plan.Host, sshWait time.Duration) func(error) {
	address, label, record, several := h.Node.Address, h.Label(), s.world.Record, len(s.world.Hosts) > 1
	fatal := !h.Departed && !h.Frozen
	return func(err error) {
		s.fleet.noteFailure(address, err)
		cause := hosts.CauseOf(err)
		switch {
		case sshWait <= 0 || !several || cause == "" || cause.Passing():
		case fatal && !preflight.IsMember(record, address):
			s.Log.Warnf("[dialer] Cannot use %s: %s", label, cause)
			s.fleet.stopWaiting()
		default:
			s.Log.Warnf("[dialer] %v", err)
		}
	}
}

func (f *fleet) noteFailure(address string, err error) { f.failures.Store(address, err) }

func (f *fleet) failure(address string) error {
	value, _ := f.failures.Load(address)
	err, _ := value.(error)
	return err
}

func (f *fleet) stopWaiting() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, d := range f.dialers {
		d.StopWaiting()
	}
}
