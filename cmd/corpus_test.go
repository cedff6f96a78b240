package cmd

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"testing"

	"rke/internal/tools/rke1test"
)

func TestValidateCountsTheCorpus(t *testing.T) { rke1test.Corpora(t, testValidateCounts) }

func testValidateCounts(t *testing.T, files []rke1test.File) {
	for _, file := range files {
		t.Run(file.Name, func(t *testing.T) {
			out, failed := exec.Command("rke", "validate", "--config", file.Path, "--output", "json").Output()
			var v validation
			if err := json.Unmarshal(out, &v); err != nil {
				t.Fatal(err, failed)
			}
			roles := map[string]int{}
			for _, n := range v.Nodes {
				for _, role := range n.Roles {
					roles[role]++
				}
			}
			got := fmt.Sprintf("%d\t%d\t%d\t%d", len(v.Nodes), roles["etcd"], roles["controlplane"], roles["worker"])
			if got != file.Counts {
				t.Errorf("nodes, etcd, controlplane and worker are %q, want %q", got, file.Counts)
			}
			if (failed != nil) != (len(v.Errors) > 0) {
				t.Errorf("it ended with %v, and reports %v", failed, v.Errors)
			}
			for _, p := range v.Errors {
				if p.Line == 0 {
					t.Errorf("no line for %s", p.Message)
				}
			}
		})
	}
}
