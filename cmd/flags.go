package cmd

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"rke/internal/fleet"
)

func configFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "config", Value: "cluster.yml", EnvVars: []string{"RKE_CONFIG"}, TakesFile: true,
		Usage: "the cluster's `FILE`",
	}
}

// hostFlags are those of every command that contacts hosts.
func hostFlags(sshWait time.Duration, more ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		configFlag(),
		&cli.BoolFlag{Name: "ssh-agent-auth", Usage: "log in with the keys of the SSH agent"},
		&cli.DurationFlag{Name: "ssh-wait", Value: sshWait, Usage: "how long to wait for a host that may be booting"},
		&cli.StringSliceFlag{Name: "accept-host-key", Usage: "trust the changed SSH host key of `HOST`"},
		&cli.BoolFlag{Name: "ignore-docker-version", Usage: "go on with a Docker or containerd that is too old"},
		&cli.StringFlag{
			Name: "images", EnvVars: []string{"RKE_IMAGES"}, TakesFile: true,
			Usage: "take images, charts and manifests from this `FILE` of rke images save",
		},
		&cli.IntFlag{
			Name: "concurrency", Value: fleet.DefaultConcurrency, Usage: "how many hosts to work on at once",
			Action: positive("concurrency"),
		},
	}, more...)
}

// changeFlags are those of every command that may change the cluster.
func changeFlags(more ...cli.Flag) []cli.Flag {
	return hostFlags(30*time.Second, append([]cli.Flag{
		&cli.DurationFlag{Name: "lock-timeout", Usage: "how long to wait for another run to end"},
		&cli.DurationFlag{
			Name: "wait-timeout", DefaultText: "2m for a component, 5m for readiness",
			Usage: "how long to wait for each thing to come up",
		},
	}, more...)...)
}

func outputFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "output", Aliases: []string{"o"}, Value: "text", Usage: "`FORMAT`: text or json",
		Action: oneOf("output", "text", "table", "json"),
	}
}

func wantsJSON(c *cli.Context) bool { return c.String("output") == "json" }

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func oneOf(flag string, values ...string) func(*cli.Context, string) error {
	return func(_ *cli.Context, value string) error {
		if slices.Contains(values, value) {
			return nil
		}
		return fmt.Errorf("--%s is %q; it takes %s", flag, value, strings.Join(values, " or "))
	}
}

func positive(flag string) func(*cli.Context, int) error {
	return func(_ *cli.Context, n int) error {
		if n < 1 {
			return fmt.Errorf("--%s is %d; it must be at least 1", flag, n)
		}
		return nil
	}
}
