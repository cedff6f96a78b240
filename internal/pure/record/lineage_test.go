package record

import "testing"

func TestLineagesOfStatesThatHadNone(t *testing.T) {
	r, _ := open(t, "testdata/format1.json")
	// Hosts of migrated clusters bear it, so it may never change.
	if want := "e212f56cf8ebcc0bfadefa29392ba6c0"; r.Lineage != want || !r.Derived || r.LineageToSave() != want {
		t.Errorf("the lineage is %s, want %s", r.Lineage, want)
	}
	production, rehearsal := r, r
	production.FromRKE1, rehearsal.FromRKE1 = true, true
	rehearsal.Etcd.ClusterID++
	if production.LineageToSave() == rehearsal.LineageToSave() {
		t.Error("two clusters of RKE1 with the same keys get one lineage")
	}
}
