package report

import (
	"strings"
	"testing"
)

func TestMatchLogs(t *testing.T) {
	all := []string{"a/web/main", "a/web-2/main", "a/web-2/side", "b/db-0/main", "web/x/main"}
	for name, want := range map[string]string{
		"web": "a/web/main", "a/web": "a/web/main", "db": "b/db-0/main", "b/d": "b/db-0/main", "a": "", "side": "",
		"web-2": "a/web-2/main a/web-2/side", "web-2/side": "a/web-2/side", "a/web-2/side": "a/web-2/side",
	} {
		if got := strings.Join(matchLogs(name, all), " "); got != want {
			t.Errorf("%s matches %q, want %q", name, got, want)
		}
	}
}
