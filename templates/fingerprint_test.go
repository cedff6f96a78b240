package templates

import (
	"strings"
	"testing"
)

func TestAFingerprintHasTheSettingsThatAreNoDefault(t *testing.T) {
	c := resolved(t, `ingress:
  provider: nginx
  http_port: 80
  https_port: 8443
  default_backend: true
  extra_args: {v: 2, watch-ingress-without-class: "true"}`)
	const want = `{"extra_args":["--v=2"],"https_port":8443,"provider":"nginx"}`
	if got := Settings(c, Ingress); got != want {
		t.Errorf("got %s", got)
	}
	if !HasSettings(c, Ingress, strings.Replace(want, "{", `{"no_longer_counted":1,`, 1)) {
		t.Error("a setting that no longer counts replaces the add-on")
	}
	if c.Ingress.ExtraArgs = nil; HasSettings(c, Ingress, want) {
		t.Error("going back to a default is no edit")
	}
}
