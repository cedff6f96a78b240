package apitest

import (
	"net/http"
	"testing"

	"k8s.io/client-go/rest"
)

func TestOnlyTheAdministratorGetsIn(t *testing.T) {
	admin := Start(t)
	anonymous := rest.AnonymousClientConfig(admin)
	for config, want := range map[*rest.Config]int{admin: http.StatusOK, anonymous: http.StatusForbidden} {
		client, err := rest.HTTPClientFor(config)
		if err != nil {
			t.Fatal(err)
		}
		response, err := client.Get(config.Host + "/api/v1/nodes")
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("got %s, want %d", response.Status, want)
		}
	}
}
