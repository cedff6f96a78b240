package vip

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestOnlyAServerThatIsGoingIsUnreadyAtOnce(t *testing.T) {
	status, body := http.StatusOK, "ok"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, body, status)
	}))
	defer server.Close()
	r := &readiness{url: server.URL, client: server.Client()}
	expect := func(want bool) {
		t.Helper()
		_ = r.check(t.Context())
		if r.ready(time.Now()) != want || r.ready(time.Now().Add(unreadyAfter)) {
			t.Errorf("after %q", body)
		}
	}
	expect(true)
	status, body = http.StatusInternalServerError, "[-]etcd failed"
	expect(true)
	body = "[-]shutdown failed"
	expect(false)
	status, body = http.StatusOK, "ok"
	expect(true)
	server.Close()
	expect(false)
}
