package cmd

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/client/doctor"
	"rke/internal/report"
	"rke/internal/tools/ui"
)

func (a *app) doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "test the network and DNS from inside pods",
		Description: example("Tests traffic between nodes, Services, cluster DNS and the API's names.\n"+
			"Its pods run in kube-system and are deleted afterwards.",
			"rke doctor --resolve rancher.example.com"),
		Flags: hostFlags(0,
			&cli.StringSliceFlag{Name: "resolve", Usage: "a `NAME` that pods must be able to resolve"},
			&cli.StringSliceFlag{Name: "node", Usage: "test only these `HOSTS`"},
			&cli.IntFlag{
				Name: "max-nodes", Value: 50, Usage: "test a sample of so many nodes at most",
				Action: positive("max-nodes"),
			},
			&cli.DurationFlag{
				Name: "wait-timeout", Value: 2 * time.Minute, Usage: "how long a test pod may take to start",
			},
			outputFlag(),
		),
		Action: func(c *cli.Context) error {
			out := a.dataOutput()
			o := report.DoctorOptions{
				Resolve: c.StringSlice("resolve"), Nodes: c.StringSlice("node"), MaxNodes: c.Int("max-nodes"),
				Wait: c.Duration("wait-timeout"),
			}
			if err := o.Check(); err != nil {
				return err
			}
			n := needs{cluster: true, lenient: true, skipWorkers: true, onlyReads: true}
			return a.withCluster(c, n, func(observed *cluster.Observed) error {
				findings, err := observed.Reports.Doctor(c.Context, o)
				if err != nil {
					return err
				}
				return a.verdict(c, findings, findings.Healthy, func() error { return printDiagnosis(out, findings) })
			})
		},
	}
}

func printDiagnosis(out io.Writer, r doctor.Report) error {
	var text strings.Builder
	if err := ui.Table(&text, []string{"CHECK", "PASSED"}, checkRows(r.Checks)); err != nil {
		return err
	}
	text.WriteString("\n" + ui.List(out, "Warnings", r.Warnings) + ui.List(out, "Problems", r.Problems))
	if len(r.DNSHosts) > 0 {
		text.WriteString("Add this to cluster.yml and run `rke up`:\n\ndns:\n  hosts:\n")
		for _, name := range slices.Sorted(maps.Keys(r.DNSHosts)) {
			fmt.Fprintf(&text, "    %s: %q\n", name, r.DNSHosts[name])
		}
		text.WriteString("\n")
	}
	fmt.Fprintf(&text, "%d problem(s) found.\n", len(r.Problems))
	_, err := io.WriteString(out, text.String())
	return err
}

func checkRows(checks []doctor.Check) (rows [][]string) {
	titles := map[doctor.Kind]string{
		doctor.Pods: "Pods start", doctor.Traffic: "Traffic between nodes", doctor.Service: "Services",
		doctor.API: "The API's Service", doctor.DNS: "Cluster DNS",
	}
	var order []string
	made, passed := map[string]int{}, map[string]int{}
	for _, check := range checks {
		title := titles[check.Kind]
		if check.Kind == doctor.Name {
			title = "Resolve " + check.Target
		}
		if made[title]++; made[title] == 1 {
			order = append(order, title)
		}
		if check.OK {
			passed[title]++
		}
	}
	for _, title := range order {
		rows = append(rows, []string{title, fmt.Sprintf("%d/%d", passed[title], made[title])})
	}
	return rows
}
