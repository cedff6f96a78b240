package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/docker"
	"rke/internal/report"
	"rke/internal/tools/ui"
)

func (a *app) logsCommand() *cli.Command {
	return &cli.Command{
		Name:      "logs",
		Usage:     "print the log of a component or a pod",
		ArgsUsage: "HOST [NAME]",
		Description: example("Needs only SSH and Docker on that host. Without a name it lists them.\n"+
			"A pod is [NAMESPACE/]POD[/CONTAINER], and the beginning of its name will do.",
			"rke logs node1", "rke logs node1 kubelet --since 10m", "rke logs node2 coredns --follow"),
		Flags: hostFlags(0,
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on printing until interrupted"},
			&cli.StringFlag{Name: "since", Usage: "begin at this `TIME`, such as 10m or 2026-01-31T08:00:00Z"},
			&cli.BoolFlag{Name: "previous", Usage: "for a pod: the run before its container's last restart"},
			outputFlag(),
		),
		Action: a.logs,
	}
}

func (a *app) logs(c *cli.Context) error {
	out, host, name := a.dataOutput(), c.Args().Get(0), c.Args().Get(1)
	since, err := parseSince(c.String("since"))
	switch {
	case err != nil:
		return err
	case host == "":
		return errors.New("name a host, as in `rke logs node1 kubelet`")
	case name == "" && (c.Bool("follow") || c.IsSet("since") || c.Bool("previous")):
		return fmt.Errorf("name the log too; `rke logs %s` lists them", host)
	case name != "" && wantsJSON(c):
		return errors.New("--output is for the list of logs; leave it out")
	}
	return a.withFiles(c, needs{lenient: true}, func(opened *cluster.Cluster) error {
		logs, err := opened.Logs(c.Context, host)
		if a.endProgress(); err != nil {
			return err
		} else if name == "" {
			return listLogs(c, logs, out)
		}
		engine, err := logs.Docker.Info(c.Context)
		if err != nil {
			return err
		}
		o := docker.LogOptions{Since: since(time.Now().Add(engine.ClockOffset)), Follow: c.Bool("follow")}
		if err := logs.Print(c.Context, name, o, c.Bool("previous"), out); c.Err() == nil || !o.Follow {
			return err
		}
		return nil // an interruption is how --follow ends
	})
}

// parseSince returns what gives the time, by the host's clock.
func parseSince(text string) (func(now time.Time) time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		return func(now time.Time) time.Time { return now.Add(-ago) }, nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil && text != "" {
		return nil, fmt.Errorf("--since is %q; it takes a time such as 10m or 2026-01-31T08:00:00Z", text)
	}
	return func(time.Time) time.Time { return at }, nil
}

func listLogs(c *cli.Context, logs report.HostLogs, out io.Writer) error {
	list, err := logs.List(c.Context)
	if wantsJSON(c) && err == nil {
		return printJSON(out, list)
	} else if wantsJSON(c) {
		return err
	}
	var rows [][]string
	for _, log := range list {
		state := cmp.Or(log.State, "last wrote at "+log.Written.Format(time.RFC3339))
		rows = append(rows, []string{log.Name, strconv.Itoa(log.Restarts), state})
	}
	return errors.Join(ui.Table(out, []string{"NAME", "RESTARTS", "STATE"}, rows), err)
}
