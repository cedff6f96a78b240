package docker

import "testing"

func TestParseLogLine(t *testing.T) {
	for line, want := range map[string]string{
		"2026-01-31T08:00:00.5Z stdout F two  words":       "two  words\n",
		"2026-01-31T08:00:00.5Z stderr P a part":           "a part",
		"2026-01-31T08:00:00.5Z stdout F ":                 "\n",
		`{"log":"RKE1\n","time":"2026-01-31T08:00:00.5Z"}`: "RKE1\n",
	} {
		if at, text := parseLogLine(line); text != want || at.Hour() != 8 {
			t.Errorf("%s gives %s and %q", line, at, text)
		}
	}
}
