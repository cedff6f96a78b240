package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilio "k8s.io/utils/io"

	"rke/internal/plan"
)

// maxPlanSize has room for an upgrade of the most nodes that cluster.yml may list.
const maxPlanSize = 128 << 20

// ReadPlan reads what `rke plan --output json` printed, also as PowerShell saves it.
func ReadPlan(path string) (*plan.Reviewed, error) {
	data, err := readPlanFile(path)
	if err != nil {
		return nil, fmt.Errorf("--plan: %w", err)
	}
	var p struct {
		Command string
		Cluster plan.ClusterRef
		Summary []plan.Effect
	}
	// The decoder's message is left out: it quotes the file, which may be one with secrets.
	err = json.Unmarshal(data, &p)
	syntax, notJSON := errors.AsType[*json.SyntaxError](err)
	fault := ""
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		fault = "is empty"
	case bytes.IndexByte(data, 0) >= 0:
		fault = "is not text, or is UTF-16 without a byte order mark"
	case notJSON:
		fault = fmt.Sprintf("is not JSON (line %d), or is cut short", bytes.Count(data[:syntax.Offset], []byte("\n"))+1)
	case err != nil || p.Command == "" || p.Cluster.ID == "" || p.Summary == nil:
		fault = "is not a plan of this version of rke"
	case p.Command != "up":
		fault = fmt.Sprintf("is the dry run of %.30q, not of up", p.Command)
	default:
		return plan.NewReviewed(path, p.Cluster, p.Summary), nil
	}
	return nil, fmt.Errorf("--plan: %s %s. Make it with `rke plan --output json >FILE`", path, fault)
}

func readPlanFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	tooLarge := fmt.Errorf("%s is larger than the limit of %d MiB", path, maxPlanSize>>20)
	if info, err := f.Stat(); err == nil && info.Size() > maxPlanSize {
		return nil, tooLarge
	}
	data, err := utilio.ReadAtMost(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxPlanSize+1)
	if errors.Is(err, utilio.ErrLimitReached) {
		return nil, tooLarge
	}
	return data, err
}
