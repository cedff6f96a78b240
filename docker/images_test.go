package docker

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestLoginGoesOnlyToItsRegistry(t *testing.T) {
	logins := []Login{{User: "hub"}, {Registry: "r.example/other", User: "other"},
		{Registry: "https://r.example/", User: "plain"}, {Registry: "r.example/team", User: "team"},
		{Registry: "undotted", User: "undotted"}}
	for ref, want := range map[string]string{
		"busybox:1":               "hub",
		"undotted/a:1":            "hub",
		"r.example/a:1":           "plain",
		"r.example/team/a:1":      "team",
		"r.example/teams/a:1":     "plain",
		"r.example:5000/team/a:1": "",
		"r.example.test/a:1":      "",
	} {
		if got, _ := LoginFor(logins, ref); got != want {
			t.Errorf("%s gets login %q, want %q", ref, got, want)
		}
	}
}

func TestFollowPull(t *testing.T) {
	const stream = `{"id":"a","status":"Downloading","progressDetail":{"current":1,"total":10}}
{"id":"b","status":"Downloading","progressDetail":{"current":2,"total":5}}
{"id":"a","status":"Download complete"}
{"id":"a","status":"Extracting","progressDetail":{"current":3,"total":10}}
{"errorDetail":{"message":"unauthorized: authentication required"}}`
	var got [][2]int64
	err := followPull(strings.NewReader(stream), func(done, total int64) { got = append(got, [2]int64{done, total}) })
	if diff := cmp.Diff([][2]int64{{1, 10}, {3, 15}, {12, 15}}, got); diff != "" {
		t.Errorf("progress (-want +got):\n%s", diff)
	}
	if err := explainPull("a:1", err); err == nil || !strings.Contains(err.Error(), "refused the login") {
		t.Errorf("got %v", err)
	}
}
