package docker

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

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
