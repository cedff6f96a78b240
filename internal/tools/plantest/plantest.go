// Package plantest gives tests a cluster that was built by prediction alone.
package plantest

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/run"
)

const nodes = `nodes:
- {address: 192.0.2.1, hostname_override: n1, user: u, role: [etcd, controlplane, worker]}
- {address: 192.0.2.2, hostname_override: n2, user: u, role: [worker]}
`

// Blank has seen the empty hosts n1, for all roles, and n2, a worker. Its files lie in a temporary directory.
func Blank(t testing.TB) *plan.World {
	t.Helper()
	file, _ := config.Parse([]byte(nodes))
	w := &plan.World{Now: time.Now(), Paths: config.PathsFor(filepath.Join(t.TempDir(), "cluster.yml"))}
	w.Request.AgentVersions = map[string]string{"amd64": "old"}
	if err := w.Resolve(*file); err != nil {
		t.Fatal(err)
	}
	for _, h := range w.Hosts {
		h.Unreachable, h.Prefix, h.Engine = "", "/", machine.Engine{ID: h.Name(), Arch: "amd64"}
		h.Instances, h.Problems = map[string]machine.Instance{}, map[string]string{}
		h.Disk.System.ContainerdPath = "/usr/bin/containerd"
	}
	w.API.Addons = map[string]machine.Addon{}
	w.SetConfig(w.Config)
	return w
}

// Built is Blank after `rke up`.
func Built(t testing.TB) *plan.World {
	t.Helper()
	w := Blank(t)
	if err := run.Loop(t.Context(), w, &run.Predictor{World: w}); err != nil {
		t.Fatal(err)
	}
	w.Run.Forget()
	return w
}

// Log keeps what is logged in the builder.
func Log() (*logrus.Logger, *strings.Builder) {
	log, said := logrus.New(), &strings.Builder{}
	log.SetOutput(said)
	return log, said
}
