package backup

import (
	"strings"
	"testing"
	"time"

	"rke/internal/pure/record"
	"rke/pki"
)

func TestWhichClustersSnapshotANameMeans(t *testing.T) {
	keys, err := pki.New(false, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	states := map[string]record.Record{
		"production": {Keys: keys, Lineage: "p"},
		"rehearsal":  {Keys: keys, Lineage: "r", Ancestors: []string{"p"}},
	}
	for _, c := range []struct {
		owner, copies   string
		consent         bool
		chosen, refusal string
	}{
		{owner: "production", copies: "rehearsal production", chosen: "production"},
		{owner: "production", copies: "rehearsal", refusal: "--from-other-cluster"},
		{owner: "production", copies: "rehearsal", consent: true, chosen: "rehearsal"},
		{owner: "production", copies: "rehearsal production", consent: true, refusal: "several clusters"},
		{owner: "production", copies: "rehearsal bare", chosen: "bare"},
		{owner: "rehearsal", copies: "production", chosen: "production"},
		{copies: "production production bare", chosen: "production"},
		{copies: "rehearsal production", refusal: `--name "rehearsal"`},
		{copies: "bare rehearsal production", refusal: "several clusters"},
	} {
		choice, chosen := chooser{owner: states[c.owner], fromOther: c.consent}, ""
		for name := range strings.FieldsSeq(c.copies) {
			if !choice.settled() && choice.offer(foundCopy{address: name, where: name, packed: states[name]}) {
				chosen = name
			}
		}
		refusal := choice.refusal("nightly").Error()
		if !strings.Contains(refusal, c.refusal) || c.refusal == "" && (refusal != "" || chosen != c.chosen) {
			t.Errorf("%+v: chose %q, and refused with %q", c, chosen, refusal)
		}
	}
}
