package record_test

import (
	"bytes"
	"os"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/record"
	"rke/internal/tools/rke1test"
)

// formatOne gives a file of that format, whose record is first changed by edit.
func formatOne(t *testing.T, edit func(*record.Record)) []byte {
	t.Helper()
	content, err := os.ReadFile(rke1test.Own(t).StatePath())
	if err != nil {
		t.Fatal(err)
	}
	r, err := record.Decode(content)
	if err != nil {
		t.Fatal(err)
	}
	r.Lineage = "lineage"
	edit(&r)
	if content, err = record.Encode(r); err != nil {
		t.Fatal(err)
	}
	return bytes.Replace(content, []byte(`"formatVersion": 2`), []byte(`"formatVersion": 1`), 1)
}

func TestEncryptedClusterOfFormatOneIsPurged(t *testing.T) {
	for _, encryption := range []string{"", "some keys"} {
		r, err := record.Decode(formatOne(t, func(r *record.Record) { r.Encryption.Config = encryption }))
		if err != nil || r.PurgeDue != (encryption != "") {
			t.Errorf("with %q, a purge is due: %t (%v)", encryption, r.PurgeDue, err)
		}
	}
}

func TestPastedKeyDoesNotOutliveAMigration(t *testing.T) {
	const key = "-----BEGIN OPENSSH PRIVATE KEY-----\npasted\n-----END OPENSSH PRIVATE KEY-----"
	r, err := record.Decode(formatOne(t, func(r *record.Record) {
		r.Config.SSHKeyPath, r.Config.Nodes[0].SSHKeyPath = key, key
		r.Departed = []config.Node{{Address: "192.0.2.9", Role: []string{config.RoleWorker}, SSHKeyPath: key}}
	}))
	if err != nil || !r.Unmigrated || len(r.Departed) != 1 {
		t.Fatalf("unmigrated %t, departed %v: %v", r.Unmigrated, r.Departed, err)
	}
	r.Lineage = r.LineageToSave()
	if saved, err := record.Encode(r); err != nil || bytes.Contains(saved, []byte("pasted")) {
		t.Errorf("the key is saved again (%v)", err)
	}
}
