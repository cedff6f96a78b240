package cmd

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"rke/internal/tools/shareddir"
)

func TestValidateCountsTheCorpus(t *testing.T) {
	dir := shareddir.Path(t, "corpus")
	table, err := os.ReadFile(filepath.Join(dir, "expected.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		name, want, _ := strings.Cut(row, "\t")
		t.Run(name, func(t *testing.T) {
			out, failed := exec.Command("rke", "validate", "--config", filepath.Join(dir, name), "--output", "json").Output()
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
			if got := fmt.Sprintf("%d\t%d\t%d\t%d", len(v.Nodes), roles["etcd"], roles["controlplane"], roles["worker"]); got != want {
				t.Errorf("nodes, etcd, controlplane and worker are %q, want %q", got, want)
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
