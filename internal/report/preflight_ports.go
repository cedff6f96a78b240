package report

import (
	"context"
	"slices"
	"time"

	"rke/docker"
	"rke/internal/pure/preflight"
	"rke/internal/tools/parallel"
)

const (
	portTestTimeout = 3 * time.Minute
	// portTries keeps a busy host or a lost packet from refusing a run.
	portTries = 2
)

// portTrial is one host's part in the test, and its outcome.
type portTrial struct {
	preflight.Trial
	tester *docker.PortTester
	err    error
}

// tryPorts runs one helper on each host that takes part. All listen before any connects.
func (r *Reporter) tryPorts(ctx context.Context, planned []preflight.Trial, report *preflight.Report) {
	rounds := 1 + len(planned)/r.Fleet.Concurrency
	ctx, cancel := context.WithTimeout(ctx, portTestTimeout+time.Duration(rounds)*15*time.Second)
	defer cancel()
	trials := parallel.Each(r.Fleet.Concurrency, planned, func(t preflight.Trial) *portTrial {
		tester, err := r.Fleet.Get(t.Host.Node.Address).Docker.TestPorts(ctx, t.Listen)
		return &portTrial{t, tester, err}
	})
	deaf := map[string]bool{}
	for _, t := range trials {
		deaf[t.Host.Node.Address] = t.err != nil
	}
	blocked := parallel.Each(r.Fleet.Concurrency, trials, func(t *portTrial) []preflight.Path {
		return t.blocked(slices.DeleteFunc(t.Paths, func(p preflight.Path) bool { return deaf[p.To.Node.Address] }))
	})
	parallel.Do(r.Fleet.Concurrency, trials, func(t *portTrial) {
		if t.tester != nil {
			t.tester.Close()
		}
	})
	report.AddBlocked(slices.Concat(blocked...))
	for _, t := range trials {
		if t.err != nil {
			report.Add(t.Host, false, "ports not tested", t.err.Error(),
				"compare the firewalls with the list of ports in docs/hosts.md")
		}
	}
}

func (t *portTrial) blocked(paths []preflight.Path) []preflight.Path {
	for try := 0; try < portTries && t.err == nil && len(paths) > 0; try++ {
		targets := make([]docker.Target, len(paths))
		for i, p := range paths {
			targets[i] = docker.Target{Address: p.To.Node.InternalAddress, Port: p.Port}
		}
		var reached []bool
		if reached, t.err = t.tester.Reach(targets); t.err != nil {
			break
		}
		var left []preflight.Path
		for i, p := range paths {
			if !reached[i] {
				left = append(left, p)
			}
		}
		// A warning is not worth the time of another try.
		if paths = left; !slices.ContainsFunc(paths, func(p preflight.Path) bool { return !p.Port.UDP }) {
			break
		}
	}
	if t.err != nil {
		return nil
	}
	return paths
}
