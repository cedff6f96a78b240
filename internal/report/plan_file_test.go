package report

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"rke/internal/plan"
)

func TestReadPlan(t *testing.T) {
	p := NewPlan("up", plan.ClusterRef{Name: "local", ID: "abc"})
	p.Summary = []plan.Effect{{Kind: plan.Drains, Host: "n2", Address: "192.0.2.2"}}
	data, err := json.MarshalIndent(p, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	good := string(data)
	utf16 := func(mark unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(unicode.LittleEndian, mark).NewEncoder().String(strings.ReplaceAll(good, "\n", "\r\n"))
		return text
	}
	path := filepath.Join(t.TempDir(), "plan.json")
	for name, c := range map[string]struct{ text, want string }{
		"as printed":         {good, ""},
		"with a mark":        {"\uFEFF" + good, ""},
		"from PowerShell":    {utf16(unicode.UseBOM), ""},
		"UTF-16, no mark":    {utf16(unicode.IgnoreBOM), "byte order mark"},
		"empty":              {"\n", "is empty"},
		"cut short":          {good[:len(good)/2], "cut short"},
		"the text of a plan": {"Summary:\n  Drained: n2\n", "not JSON (line 1)"},
		"with the log":       {"time=now hunter2\n" + good, "not JSON"},
		"a list":             {"[]", "not a plan"},
		"an older plan":      {`{"changes": [], "problems": []}`, "not a plan of this version"},
		"another command's":  {strings.Replace(good, `"up"`, `"remove"`, 1), `dry run of "remove"`},
	} {
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		reviewed, err := ReadPlan(path)
		if c.want == "" && (err != nil || reviewed.Check(p.Summary) != nil || reviewed.Cluster != p.Cluster) ||
			c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
	if err := os.Truncate(path, maxPlanSize+1); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadPlan(path); err == nil || !strings.Contains(err.Error(), "limit of 128 MiB") {
		t.Errorf("got %v", err)
	}
	if _, err := ReadPlan(path + ".missing"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
