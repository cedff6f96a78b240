package cmd

import (
	"errors"
	"net/netip"

	"github.com/urfave/cli/v2"

	"rke/internal/client/vip"
)

// virtualIPAgentCommand is what the api-virtual-ip container runs.
func (a *app) virtualIPAgentCommand() *cli.Command {
	var flags []cli.Flag
	for _, name := range []string{"address", "ca", "cert", "key"} {
		flags = append(flags, &cli.StringFlag{Name: name, Required: true})
	}
	return &cli.Command{
		Name: "virtual-ip-agent", Hidden: true, Flags: flags,
		Action: func(c *cli.Context) error {
			address, err := netip.ParseAddr(c.String("address"))
			if err != nil || !address.Is4() {
				return errors.New("--address takes an IPv4 address")
			}
			s := vip.Settings{
				Address: address, CAFile: c.String("ca"), CertFile: c.String("cert"), KeyFile: c.String("key"),
			}
			return vip.Run(c.Context, s, a.log.Infof)
		},
	}
}
