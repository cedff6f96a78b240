package services

import (
	"testing"

	"rke/internal/pure/machine"
)

func TestAnonymousRequestsAreRefusedUnlessTheFileRulesThem(t *testing.T) {
	for _, test := range []struct{ version, file, want string }{
		{"1.34", "", "false"},
		{"1.34", "jwt: []\n# anonymous: {enabled: true}", "false"},
		{"1.34", "anonymous:", "false"},
		{"1.34", "Anonymous: {enabled: false}", "false"},
		{"1.34", "anonymous: {", "false"},
		{"1.30", "anonymous: {enabled: false}", "false"},
		{"1.31", "anonymous: {enabled: false}", ""},
		{"1.34", `{"anonymous": {}}`, ""},
	} {
		in := inputFor(resolved(t, threeRoles+"kubernetes_version: '"+test.version+"'\n"+
			"services: {kube-api: {extra_args: {authentication-config: /etc/kubernetes/a}}}"), mainNode)
		in.Authentication = test.file
		if got, _ := Flag(components(t, in)[machine.APIServer].Container, "anonymous-auth"); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestAuthenticationFileIsFoundThroughItsBind(t *testing.T) {
	const binds = "['/srv/all:/auth:ro', '/srv/one.yml:/auth/one', '/srv/sub:/etc/kubernetes/sub', 'named:/volume']"
	for flag, want := range map[string]string{
		"/etc/kubernetes/deep/a": "/opt/etc/kubernetes/deep/a", "/etc/kubernetes/sub/a": "/srv/sub/a",
		"/auth/two": "/srv/all/two", "auth/one": "/srv/one.yml", "/volume/a": "/docker/volumes/named/_data/a",
		"/authentication": "", "''": "",
	} {
		c := resolved(t, threeRoles+
			"services: {kube-api: {extra_binds: "+binds+", extra_args: {authentication-config: "+flag+"}}}")
		if got := AuthenticationFile(c, "/opt", machine.Engine{RootDir: "/docker"}); got != want {
			t.Errorf("%s: got %q, want %q", flag, got, want)
		}
	}
}
