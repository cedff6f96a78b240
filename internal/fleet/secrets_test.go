package fleet

import (
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/record"
)

func TestRedactKnowsTheFileAndTheRecord(t *testing.T) {
	f := New(&config.Cluster{PrivateRegistries: []config.PrivateRegistry{{Password: "hunter2"}}}, Options{})
	defer f.Close()
	if err := f.UseKeys(record.Record{Encryption: record.Encryption{Config: "secret: MDEyMzQ1Njc4"}}); err != nil {
		t.Fatal(err)
	}
	if got := f.Redact("saw hunter2 and MDEyMzQ1Njc4"); got != "saw [redacted] and [redacted]" {
		t.Errorf("got %q", got)
	}
}
