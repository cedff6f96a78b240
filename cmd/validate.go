package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/internal/client/addons"
	"rke/internal/client/charts"
	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/services"
)

// validation is the JSON of `rke validate`. No list is ever null.
type validation struct {
	Nodes    []validatedNode  `json:"nodes"`
	Errors   []config.Problem `json:"errors"`
	Warnings []config.Problem `json:"warnings"`
}

type validatedNode struct {
	Address string   `json:"address"`
	Name    string   `json:"name"`
	Roles   []string `json:"roles"`
}

func (a *app) validateCommand() *cli.Command {
	return &cli.Command{
		Name:      "validate",
		Usage:     "check cluster.yml",
		ArgsUsage: "[FILE]",
		Description: example("Reports every problem with its line. It needs no network, key file or secret.",
			"rke validate --config cluster.yml --strict"),
		Flags: []cli.Flag{configFlag(), &cli.BoolFlag{Name: "strict", Usage: "fail on warnings too"}, outputFlag()},
		Action: func(c *cli.Context) (err error) {
			out, path := a.dataOutput(), c.String("config")
			path = cmp.Or(c.Args().First(), path)
			v := validate(c.Context, path)
			if wantsJSON(c) {
				err = printJSON(out, v)
			} else {
				err = v.print(out, path)
			}
			if err == nil && (len(v.Errors) > 0 || c.Bool("strict") && len(v.Warnings) > 0) {
				return exitCode(exitFailure)
			}
			return err
		},
	}
}

func validate(ctx context.Context, path string) validation {
	v := validation{Nodes: []validatedNode{}, Errors: []config.Problem{}, Warnings: []config.Problem{}}
	r, _, err := state.Load(config.PathsFor(path).State)
	if err != nil {
		v.Warnings = append(v.Warnings, config.Problem{Message: "checked as a new cluster: " + err.Error()})
	}
	file, report, err := config.Validate(path, r.Pinned, func(c *config.Cluster) error {
		w := plan.World{Record: r, Paths: config.PathsFor(path)}
		w.SetConfig(c)
		_, chartsErr := charts.Load(c, nil)
		return errors.Join(services.Check(c), addons.Check(ctx, c, w.AddonFacts()), chartsErr, w.Slips())
	})
	if err != nil {
		v.Errors = append(v.Errors, config.Problem{Message: unreadable(err).Error()})
		return v
	}
	v.Errors, v.Warnings = append(v.Errors, report.Errors...), append(v.Warnings, report.Warnings...)
	for _, n := range file.Nodes {
		v.Nodes = append(v.Nodes, validatedNode{n.Address, n.Name(), append([]string{}, n.Role...)})
	}
	return v
}

func (v validation) print(out io.Writer, path string) error {
	var text strings.Builder
	list := func(kind string, problems []config.Problem) {
		for _, p := range problems {
			p.Message = kind + ": " + p.Message
			text.WriteString(p.At(path) + "\n")
		}
	}
	list("warning", v.Warnings)
	list("error", v.Errors)
	fmt.Fprintf(&text, "%s: %d node(s), %d error(s), %d warning(s)\n",
		path, len(v.Nodes), len(v.Errors), len(v.Warnings))
	_, err := io.WriteString(out, text.String())
	return err
}

func (a *app) schemaCommand() *cli.Command {
	return &cli.Command{
		Name:        "schema",
		Usage:       "print the JSON Schema of cluster.yml",
		Description: example("Editors use it to complete and check the file.", "rke schema > rke.schema.json"),
		Action: func(*cli.Context) error {
			_, err := a.dataOutput().Write(config.Schema())
			return err
		},
	}
}
