package cmd

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/internal/client/state"
	"rke/internal/pure/config"
)

func (a *app) configCommand() *cli.Command {
	return &cli.Command{
		Name:  "config",
		Usage: "write a new cluster.yml, or list versions and images",
		Description: example("Asks questions and writes the answers. A file that it replaces is kept beside it.",
			"rke config --name cluster.yml", "rke config --list-version --all"),
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name: "name", Aliases: []string{"n"}, Value: "cluster.yml", TakesFile: true,
				Usage: "the `FILE` to write",
			},
			&cli.BoolFlag{Name: "empty", Aliases: []string{"e"}, Usage: "ask nothing and leave blanks"},
			&cli.BoolFlag{Name: "print", Aliases: []string{"p"}, Usage: "print the file and do not save it"},
			&cli.BoolFlag{Name: "list-version", Aliases: []string{"l"}, Usage: "print the default Kubernetes version"},
			&cli.BoolFlag{
				Name: "system-images", Aliases: []string{"s"},
				Usage: "print the images of a cluster with the default settings",
			},
			&cli.BoolFlag{Name: "all", Aliases: []string{"a"}, Usage: "list for every supported Kubernetes version"},
			&cli.StringFlag{Name: "version", Usage: "list for this Kubernetes `VERSION`"},
		},
		Action: func(c *cli.Context) error {
			if c.Bool("system-images") || c.Bool("list-version") {
				return a.listReleases(c)
			}
			return a.writeConfig(c)
		},
	}
}

func (a *app) listReleases(c *cli.Context) error {
	out := a.dataOutput()
	versions := []string{c.String("version")}
	if c.Bool("all") {
		versions = nil
		for _, v := range config.SupportedVersions() {
			versions = append(versions, v.String())
		}
	}
	var lines []string
	for _, v := range versions {
		file := config.Local(nil)
		file.KubernetesVersion = v
		resolved, err := file.Resolve(config.Pinned{})
		if err != nil {
			return err
		}
		if !c.Bool("system-images") {
			lines = append(lines, resolved.KubernetesVersion)
			continue
		}
		a.log.Infof("Generating images list for version [%s]:", resolved.KubernetesVersion)
		lines = append(lines, resolved.ImageList()...)
	}
	slices.Sort(lines)
	_, err := fmt.Fprintln(out, strings.Join(slices.Compact(lines), "\n"))
	return err
}

func (a *app) writeConfig(c *cli.Context) (err error) {
	content, questions := config.Empty(), os.Stdout
	if c.Bool("print") {
		a.dataOutput()
		questions = os.Stderr
	}
	if !c.Bool("empty") {
		wizard := func() ([]byte, error) { return config.Wizard(os.Stdin, questions) }
		if content, err = interruptible(c.Context, wizard); err != nil {
			return err
		}
	}
	if c.Bool("print") {
		_, err = os.Stdout.Write(content)
		return err
	}
	path := c.String("name")
	if old, err := os.Stat(path); err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; give another --name, or use --print", path)
	}
	if old, err := os.ReadFile(path); err != nil || !bytes.Equal(old, content) {
		kept, err := state.KeepCopy(path, "replaced")
		if err != nil {
			return fmt.Errorf("%s is left as it is, since no copy of it can be kept: %w", path, err)
		}
		if kept != "" {
			a.log.Warnf("The old %s is kept at [%s]", path, kept)
		}
	}
	return a.succeed(state.Write(path, content), "Wrote [%s]", path)
}

// interruptible returns when ctx ends, although read may still wait for the keyboard.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return none, context.Cause(ctx)
	case err := <-done:
		return value, err
	}
}
