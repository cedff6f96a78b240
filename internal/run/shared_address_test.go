package run_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/internal/run"
	"rke/internal/tools/plantest"
	"rke/services"
)

// upBehindOneAddress brings a world to a file of n1 and these other nodes, and returns the hosts that it acted on.
func upBehindOneAddress(t *testing.T, w *plan.World, others string) (touched []string) {
	t.Helper()
	file, report := config.Parse([]byte("nodes:\n" +
		"- {address: 192.0.2.1, hostname_override: n1, user: u, role: [etcd, controlplane, worker]}\n" + others))
	if err := report.Err("cluster.yml"); err != nil {
		t.Fatal(err)
	}
	if err := w.Resolve(*file); err != nil {
		t.Fatal(err)
	}
	for _, h := range w.Hosts {
		if !h.Seen() {
			h.Unreachable, h.Prefix, h.Engine = "", "/", machine.Engine{ID: h.Name(), Arch: "amd64"}
			h.Instances, h.Problems = map[string]machine.Instance{}, map[string]string{}
			h.Disk.System.ContainerdPath = "/usr/bin/containerd"
			w.Render(h)
		}
	}
	err := run.Loop(t.Context(), w, &run.Predictor{World: w, Before: func(s plan.Step) {
		if s.Kind == plan.Start || s.Kind == plan.Clean {
			touched = append(touched, s.Host)
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	return slices.Compact(slices.Sorted(slices.Values(touched)))
}

func TestMachinesBehindOneAddressComeAndGoAlone(t *testing.T) {
	const n2 = "- {address: 192.0.2.2, hostname_override: n2, user: u, role: [worker]}\n"
	const n3 = "- {address: 192.0.2.2, port: 2203, internal_address: 192.0.2.3, hostname_override: n3, user: u, " +
		"role: [worker]}\n"
	w := plantest.Built(t)
	for _, step := range [][2]string{{n2 + n3, "[192.0.2.2:2203]"}, {n3, "[192.0.2.2]"}, {n3, "[]"}} {
		if touched := fmt.Sprint(upBehindOneAddress(t, w, step[0])); touched != step[1] {
			t.Errorf("the run acted on %s, want %s", touched, step[1])
		}
	}
}

func TestThePortOfASharedAddressReachesNoHost(t *testing.T) {
	w := plantest.Blank(t)
	upBehindOneAddress(t, w, "- {address: 192.0.2.1, port: 2202, internal_address: 192.0.2.2, "+
		"hostname_override: n2, user: u, role: [etcd, controlplane, worker]}\n")
	said := string(record.Kubeconfig(w.Config, w.Record.Keys, ""))
	for _, h := range w.Hosts {
		said += fmt.Sprint(h.Want.Meta)
		for _, component := range h.Want.Components {
			said += fmt.Sprint(component.Container, component.Leaves)
		}
	}
	if strings.Contains(said, "192.0.2.1:22]") || strings.Contains(said, "192.0.2.1:22 ") ||
		strings.Contains(said, ":2202") || !strings.Contains(said, "https://192.0.2.1:6443") {
		t.Errorf("a port is in %s", said)
	}
	if url := services.LocalClientURL(w.Hosts[0].Node); url != "https://127.0.0.1:2379" {
		t.Errorf("etcd listens only at %s, an address that the host may not have", url)
	}
}
