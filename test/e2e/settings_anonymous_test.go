//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"rke/test/harness"
)

// checkAnonymousRequests ends the OIDC flags, which cannot stand beside an authentication-config.
func checkAnonymousRequests(t *testing.T, c *harness.Cluster) {
	const file = "/srv/authentication/config.yaml"
	const header = "apiVersion: apiserver.config.k8s.io/v1beta1\nkind: AuthenticationConfiguration\n"
	settings, _, _ := strings.Cut(manySettings, "    extra_args:")
	c.SetExtra(t, settings+"    extra_args: {authentication-config: /login/config.yaml}\n"+
		"    extra_binds: ['/srv/authentication:/login:ro']\n")
	c.Lab.Host(1).Run(t, "mkdir", "-p", "/srv/authentication")
	for _, step := range []struct {
		content string
		livez   int
	}{
		{header + "jwt: []\n", http.StatusUnauthorized},
		{header + "anonymous: {enabled: true, conditions: [{path: /livez}]}\n", http.StatusOK},
	} {
		c.Lab.Host(1).WriteFile(t, file, step.content)
		c.Up(t)
		admin, err := c.REST()
		harness.NoError(t, err)
		anonymous, err := kubernetes.NewForConfig(rest.AnonymousClientConfig(admin))
		harness.NoError(t, err)
		for path, want := range map[string]int{"/livez": step.livez, "/version": http.StatusUnauthorized} {
			var got int
			err := anonymous.RESTClient().Get().AbsPath(path).Do(t.Context()).StatusCode(&got).Error()
			if got != want {
				t.Errorf("with %q, %s gives %d (%v), want %d", step.content, path, got, err, want)
			}
		}
	}
}
