package pki

import (
	"maps"
	"testing"
	"time"
)

func TestCustomCAChangesInThreeRuns(t *testing.T) {
	now := time.Now()
	oldDir, _ := customDir()
	newDir, _ := customDir()
	const tokenKey = "kube-service-account-token-key.pem"
	stranger := must(LoadDir(newDir))
	newDir[tokenKey] = oldDir[tokenKey]
	both := file(string(oldDir["kube-ca.pem"].Data) + string(newDir["kube-ca.pem"].Data))
	trustingDir, swappedDir := maps.Clone(oldDir), maps.Clone(newDir)
	trustingDir["kube-ca.pem"], swappedDir["kube-ca.pem"] = both, both
	stages := []Bundle{
		must(LoadDir(oldDir)), must(LoadDir(trustingDir)), must(LoadDir(swappedDir)), must(LoadDir(newDir)),
	}

	for i := range 3 {
		if err := stages[i].CheckReplacement(stages[i+1], now); err != nil {
			t.Errorf("run %d: %v", i+1, err)
		}
	}
	wantError(t, stages[0].CheckReplacement(stages[2], now), "do not trust yet", "three runs")
	wantError(t, stages[1].CheckReplacement(stages[3], now), "the hosts still use", "three runs")
	wantError(t, stages[0].CheckReplacement(stages[3], now), "another CA")
	wantError(t, stages[0].CheckReplacement(stranger, now), "another service-account key")
	if err := stages[0].CheckReplacement(stages[2], now.Add(lifetime+day)); err != nil {
		t.Errorf("an expired CA is in the way: %v", err)
	}
}
