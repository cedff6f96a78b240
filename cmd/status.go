package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/plan"
	"rke/internal/report"
	"rke/internal/tools/retry"
	"rke/internal/tools/ui"
)

func (a *app) statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show the health of the cluster",
		Description: example("Shows hosts, components, etcd, nodes, add-ons, certificates and the last snapshot.\n"+
			"It changes nothing, and exits 1 if something is unhealthy.",
			"rke status --output json"),
		Flags: hostFlags(0, hostTimeoutFlag(), outputFlag(),
			&cli.DurationFlag{Name: "wait", Usage: "how long to wait for the cluster to be healthy"}),
		Action: func(c *cli.Context) error {
			out := a.dataOutput()
			return a.withFiles(c, needs{lenient: true, onlyReads: true}, func(opened *cluster.Cluster) error {
				status, err := awaitHealth(c, opened)
				if err != nil {
					return err
				}
				return a.verdict(c, status, status.Healthy, func() error { return printStatus(out, status) })
			})
		},
	}
}

// awaitHealth gives the first healthy status, or the last that was begun within --wait.
func awaitHealth(c *cli.Context, opened *cluster.Cluster) (status report.Status, err error) {
	look := onceObserved(c, needs{cluster: true}.met(func(observed *cluster.Observed) error {
		status = observed.Reports.Status(c.Context)
		return nil
	}))
	patience, cancel := context.WithTimeout(c.Context, c.Duration("wait"))
	defer cancel()
	_ = retry.Until(patience, 2*time.Second, func() error { // the last look speaks for itself
		if err = look(opened); err == nil && !status.Healthy {
			return errors.New("it is not healthy")
		}
		return err
	})
	return status, err
}

func hostTimeoutFlag() cli.Flag {
	return &cli.DurationFlag{
		Name: "host-timeout", Value: 20 * time.Second, Usage: "how long a host's Docker may take to answer",
	}
}

// verdict prints a command's findings in the form that was asked for, and fails unless they are good.
func (a *app) verdict(c *cli.Context, findings any, good bool, printText func() error) error {
	a.endProgress()
	err := context.Cause(c.Context)
	if err == nil && wantsJSON(c) {
		err = printJSON(c.App.Writer, findings)
	} else if err == nil {
		err = printText()
	}
	if err == nil && !good {
		return exitCode(exitFailure)
	}
	return err
}

func printStatus(out io.Writer, s report.Status) error {
	var text strings.Builder
	for _, rows := range [][][]string{hostRows(s.Hosts), memberRows(s.Etcd.Members), summaryRows(s)} {
		if len(rows) > 1 {
			if err := ui.Table(&text, nil, rows); err != nil {
				return err
			}
			text.WriteString("\n")
		}
	}
	text.WriteString(ui.List(out, "Warnings", s.Warnings) + ui.List(out, "Problems", s.Problems))
	if s.Healthy {
		text.WriteString("The cluster is healthy.\n")
	} else {
		fmt.Fprintf(&text, "The cluster is not healthy: %d problem(s).\n", len(s.Problems))
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func hostRows(hosts []plan.HostHealth) [][]string {
	rows := [][]string{{"HOST", "ROLES", "COMPONENTS", "NODE", "VERSION"}}
	for _, h := range hosts {
		components, node := "unreachable", h.Node
		if h.Reachable {
			failing := slices.DeleteFunc(slices.Clone(h.Components), func(c plan.PartHealth) bool { return c.Healthy })
			components = fmt.Sprintf("%d/%d healthy", len(h.Components)-len(failing), len(h.Components))
		}
		if h.Cordoned {
			node += ",cordoned"
		}
		roles := strings.Join(slices.Sorted(slices.Values(h.Roles)), ",")
		rows = append(rows, []string{h.Name, roles, components, node, cmp.Or(h.Version, "-")})
	}
	return rows
}

func memberRows(members []plan.MemberHealth) [][]string {
	rows := [][]string{{"ETCD", "MEMBER", "STATE", "VERSION", "SIZE"}}
	for _, m := range members {
		state, size := "follower", "-"
		switch {
		case m.Learner:
			state = "learner"
		case !m.Healthy:
			state = "down"
		case m.Leader:
			state = "leader"
		}
		if m.Size > 0 {
			size = mebibytes(m.Size)
		}
		rows = append(rows, []string{m.Host, m.ID.String(), state, cmp.Or(m.Version, "-"), size})
	}
	return rows
}

func summaryRows(s report.Status) [][]string {
	kubernetes, snapshot := s.KubernetesVersion, "none"
	if s.RKE1 {
		kubernetes += ", run by RKE1 (`rke up --adopt` takes it over)"
	}
	if s.UpgradingFrom != "" {
		kubernetes += ", partly still " + s.UpgradingFrom
	}
	var addons []string
	for _, addon := range s.Addons {
		if !addon.Healthy {
			addon.Name += " (not ready)"
		}
		addons = append(addons, addon.Name)
	}
	rows := [][]string{{"Kubernetes", kubernetes}, {"Add-ons", cmp.Or(strings.Join(addons, ", "), "none seen")}}
	if virtual := s.VirtualIP; virtual != nil {
		holders := cmp.Or(strings.Join(virtual.Holders, " and "), "no host within reach")
		rows = append(rows, []string{"API address", virtual.Address + ", held by " + holders})
	}
	if len(s.Certificates) > 0 {
		first := s.Certificates[0]
		validity := fmt.Sprintf("valid until %s (%s)", first.Expires.Format(time.DateOnly), first.Name)
		rows = append(rows, []string{"Certificates", validity})
	}
	if last := s.LastSnapshot; last != nil {
		snapshot = ui.Span(time.Duration(last.Seconds)*time.Second) + " ago"
	} else if s.Etcd.External {
		snapshot = "not ours to take: etcd is external"
	}
	return append(rows, []string{"Last snapshot", snapshot})
}
