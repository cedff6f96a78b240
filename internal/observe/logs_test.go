package observe

import (
	"strings"
	"testing"

	"rke/internal/tools/redact"
)

func TestTellingLinesHoldNoSecret(t *testing.T) {
	for log, kept := range map[string]string{
		"Error: cannot reach https://admin:hunter2@vault.test/v1":                         "vault.test/v1",
		"Error: known-hunter2 was refused":                                                "was refused",
		`{"level":"fatal","msg":"bad login","password":"hunter2"}`:                        "bad login",
		"unusable\n-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----": "unusable",
	} {
		got := strings.Join(tellingLines(log, redact.New([]string{"known-hunter2"}).Text), "\n")
		if strings.Contains(got, "hunter2") || !strings.Contains(got, kept) {
			t.Errorf("%q gives %q", log, got)
		}
	}
}
