package cmd

import (
	"testing"

	"rke/internal/pure/config"
)

func TestPlacementOfNodes(t *testing.T) {
	here := config.Local(nil).Nodes[0]
	dind := config.Node{Address: "172.17.0.2", Labels: map[string]string{"rke.io/dind": "true"}}
	for name, test := range map[string]struct {
		nodes []config.Node
		want  placement
	}{
		"made by --local":        {[]config.Node{here}, local},
		"made by --dind":         {[]config.Node{dind}, inDind},
		"this machine by SSH":    {[]config.Node{{Address: "127.0.0.1", User: "me"}}, overSSH},
		"this machine and other": {[]config.Node{here, {Address: "192.0.2.1"}}, overSSH},
	} {
		if got := placementOfNodes(test.nodes); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
