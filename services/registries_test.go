package services

import (
	"encoding/json"
	"testing"
)

func TestEachPathOfARegistryHasItsLogin(t *testing.T) {
	c := resolved(t, threeRoles+`private_registries:
- {url: r.example/k8s, user: a, password: a, is_default: true}
- {url: r.example/apps, user: b, password: b}
`)
	for image, want := range map[string]string{
		c.Images().Pause: "a", "r.example/apps/web:1": "b", "r.example/k8s-other/x": "b",
		"busybox": "", "not an image": "",
	} {
		user, _ := LoginFor(c, image)
		expect(t, "the login of "+image, user, want)
	}

	text, err := podLogins(c)
	var file map[string]map[string]map[string]string
	if err != nil || json.Unmarshal([]byte(text), &file) != nil {
		t.Fatalf("got %q, %v", text, err)
	}
	expect(t, "pods' logins", file["auths"], map[string]map[string]string{
		"r.example/k8s": {"auth": "YTph"}, "r.example": {"auth": "Yjpi"},
	})
}

func TestLoginGoesOnlyToItsRegistry(t *testing.T) {
	c := resolved(t, threeRoles+`private_registries:
- {user: hub, password: p}
- {url: r.example/other, user: other, password: p}
- {url: "https://r.example/", user: plain, password: p}
- {url: r.example/team, user: team, password: p}
- {url: undotted, user: undotted, password: p}
`)
	for image, want := range map[string]string{
		"busybox:1":               "hub",
		"undotted/a:1":            "hub",
		"r.example/a:1":           "plain",
		"r.example/team/a:1":      "team",
		"r.example/teams/a:1":     "plain",
		"r.example:5000/team/a:1": "",
		"r.example.test/a:1":      "",
	} {
		user, _ := LoginFor(c, image)
		expect(t, "the login of "+image, user, want)
	}
}
