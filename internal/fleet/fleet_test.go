package fleet

import (
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/internal/tools/plantest"
)

func TestOnlyADepartedHostBorrowsALogin(t *testing.T) {
	listed := config.Node{Address: "192.0.2.1", User: "u", SSHKey: "the key"}
	keyless := config.Node{Address: "192.0.2.2", User: "u"}
	f := New(&config.Cluster{Nodes: []config.Node{listed, keyless}}, Options{})
	for address, want := range map[string]string{"192.0.2.2": "", "192.0.2.3": "the key"} {
		if got := f.withLogin(config.Node{Address: address, User: "u"}).SSHKey; got != want {
			t.Errorf("%s logs in with %q, want %q", address, got, want)
		}
	}
}

func TestClientsChangeOnlyWithTheKeys(t *testing.T) {
	w := plantest.Built(t)
	f := New(w.Config, Options{})
	defer f.Close()
	use := func(r record.Record) *Clients {
		if err := f.UseKeys(r); err != nil {
			t.Fatal(err)
		}
		return f.Clients()
	}
	if use(record.Record{}) != nil {
		t.Error("there are clients without keys")
	}
	first, r := use(w.Record), w.Record
	if r.Serial++; use(r) != first {
		t.Error("a new serial made new clients")
	}
	if use(plantest.Built(t).Record) == first {
		t.Error("new keys made no new clients")
	}
}

func TestTheAPIIsNotDialledWithoutAReadyServer(t *testing.T) {
	w := plantest.Built(t)
	w.Hosts[0].Problems[machine.APIServer] = "it is not ready"
	f := New(w.Config, Options{})
	f.Route(w)
	if _, err := f.dialAPI(t.Context(), "", ""); err == nil || err.Error() != "no API server is ready" {
		t.Errorf("got %v", err)
	}
}
