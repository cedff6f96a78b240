//go:build conformance

package conformance

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rke/internal/pure/config"
	"rke/test/harness"
)

func upstream(program string) string {
	return harness.Tool(filepath.Join("..", "conformance", config.DefaultKubernetes, program))
}

// offline is upstream's suite, for a question that needs no cluster.
func offline(t *testing.T, args ...string) string {
	t.Helper()
	suite := exec.Command("unshare", append([]string{"-n", upstream("e2e.test")}, args...)...)
	return harness.Run(t, suite).Must(t).Stdout
}

func testImages(t *testing.T) []string {
	isNeeded := regexp.MustCompile(`^registry\.k8s\.io/(e2e-test-images/|etcd:|pause:)`).MatchString
	return slices.DeleteFunc(strings.Fields(offline(t, "--list-images")), func(image string) bool {
		return !isNeeded(image)
	})
}

func listSpecs(t *testing.T) (specs []string) {
	report := filepath.Join(t.TempDir(), "report.json")
	offline(t, "--ginkgo.dry-run", "--ginkgo.focus=.", "--ginkgo.json-report="+report)
	outcomes, err := readReport(report)
	harness.NoError(t, err)
	for _, o := range outcomes {
		specs = append(specs, o.Spec)
	}
	return slices.Compact(slices.Sorted(slices.Values(specs)))
}

// runSpecs may be called on any goroutine.
func runSpecs(t *testing.T, c *harness.Cluster, specs []string, results *results) {
	base := filepath.Join(results.dir, rand.Text()[:8])
	report := base + ".json"
	args := []string{
		"--kubeconfig", c.Kubeconfig, "--kubectl-path", upstream("kubectl"), "--provider=skeleton",
		"--ginkgo.no-color", "--ginkgo.silence-skips", "--ginkgo.timeout=1h", "--ginkgo.json-report=" + report,
	}
	for _, spec := range specs {
		args = append(args, "--ginkgo.focus="+regexp.QuoteMeta(spec)+"$")
	}
	output, exit := c.Lab.Command(upstream("e2e.test"), args...).CombinedOutput()
	outcomes, err := readReport(report)
	_ = os.Remove(report)
	if exit != nil || err != nil {
		t.Logf("the suite ended with %v (%v); see %s.log", exit, err, base)
		_ = os.WriteFile(base+".log", output, 0o600)
	}
	for _, o := range outcomes {
		// If the suite's own set-up fails, it reports every spec as skipped, and gives no reason.
		if slices.Contains(specs, o.Spec) && (o.State != skipped || o.Message != "") {
			if err := results.add(o); err != nil {
				t.Error(err)
			}
		}
	}
}

// readReport takes the specs out of Ginkgo's report.
func readReport(file string) (outcomes []outcome, err error) {
	var suites []struct {
		SpecReports []struct {
			ContainerHierarchyTexts           []string
			LeafNodeType, LeafNodeText, State string
			RunTime                           int64
			Failure                           struct{ Message string }
		}
	}
	content, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(content, &suites)
	}
	for _, suite := range suites {
		for _, s := range suite.SpecReports {
			if s.LeafNodeType == "It" {
				texts := slices.DeleteFunc(append(s.ContainerHierarchyTexts, s.LeafNodeText), isEmpty)
				spec := strings.Join(texts, " ")
				outcomes = append(outcomes, outcome{spec, s.State, s.Failure.Message, s.RunTime / 1e9})
			}
		}
	}
	return outcomes, err
}

func isEmpty(text string) bool { return text == "" }
