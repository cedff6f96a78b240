package cmd

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/docker"
	"rke/hosts"
	"rke/internal/client/state"
	"rke/internal/fleet"
	"rke/internal/pure/config"
)

// placement is where a cluster's nodes are. Its value is the flag that asks for it.
type placement string

const (
	overSSH placement = ""
	local   placement = "local"
	inDind  placement = "dind"
)

func dindFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "dind", Usage: "each node is a Docker-in-Docker container on this machine"},
		&cli.StringFlag{Name: "dind-storage-driver", Usage: "the storage `DRIVER` in new --dind containers"},
		&cli.StringFlag{
			Name: "dind-dns-server", DefaultText: "this machine's",
			Usage: "the name server, by `IP`, of new --dind containers",
			Action: func(_ *cli.Context, text string) error {
				if _, err := netip.ParseAddr(text); err != nil {
					return fmt.Errorf("--dind-dns-server is %q; it takes an IP address", text)
				}
				return nil
			},
		},
	}
}

func recordedNodes(c *cli.Context) ([]config.Node, error) {
	r, _, err := state.Load(config.PathsFor(c.String("config")).State)
	return r.Nodes(), err
}

func placementOfNodes(nodes []config.Node) placement {
	here := config.Local(nil).Nodes[0]
	isHere := func(n config.Node) bool {
		return n.Address == here.Address && n.Name() == here.Name() && n.User == here.User
	}
	switch {
	case slices.ContainsFunc(nodes, fleet.IsDind):
		return inDind
	case len(nodes) == 1 && isHere(nodes[0]):
		return local
	}
	return overSSH
}

// placementOf follows the flags, or the state file if the command has no such flags. It refuses flags that do not
// fit the state: all its nodes would count as having left the cluster.
func placementOf(c *cli.Context) (placement, error) {
	asked := overSSH
	switch {
	case c.Bool("local") && c.Bool("dind"):
		return asked, errors.New("--local and --dind exclude each other")
	case c.Bool("local"):
		asked = local
	case c.Bool("dind"):
		asked = inDind
	}
	nodes, err := recordedNodes(c)
	if err != nil && asked != overSSH {
		return asked, err
	}
	made, path := placementOfNodes(nodes), config.PathsFor(c.String("config")).State
	switch {
	case len(nodes) == 0 || made == asked:
		return asked, nil
	case made == local && asked == overSSH && listsThisMachine(c):
		return overSSH, nil
	case flagNamed(c.Command, "local") == nil:
		return made, nil
	case made == overSSH:
		return asked, fmt.Errorf("%s is the state of a cluster on other hosts, so nothing was changed. "+
			"Leave out --%s, or use another directory", path, asked)
	}
	return asked, fmt.Errorf("%s is the state of a cluster made with --%[2]s, so nothing was changed. "+
		"Give that flag, or first run `rke remove --%[2]s`", path, made)
}

// listsThisMachine is true of a file that names the node of --local itself, to reach it by SSH.
func listsThisMachine(c *cli.Context) bool {
	file, _, err := config.Load(c.String("config"))
	return err == nil && placementOfNodes(file.Nodes) == local
}

// place points the file and the options at this machine, if that is where the nodes are.
func place(c *cli.Context, file *config.Cluster, o cluster.Options) (*config.Cluster, cluster.Options, error) {
	where, err := placementOf(c)
	if err != nil {
		return nil, o, err
	}
	switch where {
	case local:
		o.Hosts.Link = func(_ context.Context, node config.Node) (fleet.Link, error) {
			return hosts.Local(node.DockerSocket), nil
		}
	case inDind:
		dind, err := fleet.OpenDind(c.Context, file, o.Paths, o.Progress)
		if err == nil && c.Command.Name == "up" && !c.Bool("dry-run") {
			err = dind.Start(c.Context, docker.DindOptions{
				StorageDriver: c.String("dind-storage-driver"), DNSServer: c.String("dind-dns-server"),
			})
		}
		if err != nil {
			return nil, o, err
		}
		recorded, err := recordedNodes(c)
		if err != nil {
			return nil, o, err
		}
		o.Hosts.Link = dind.Connect
		file, err = dind.Cluster(recorded)
		return file, o, err
	}
	return file, o, nil
}
