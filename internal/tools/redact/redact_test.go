package redact

import (
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	filter := New([]string{`p"ss w&rd`, "hunter2", "hunter2-longer", "on"})
	for text, want := range map[string]string{
		`saw p"ss w&rd, "p\"ss w&rd", p%22ss+w%26rd`:                              `saw *, "*", *`,
		"hunter2-longer aHVudGVyMg== on":                                          "* * on",
		"a\n-----BEGIN EC PRIVATE KEY-----\nMHc\n-----END EC PRIVATE KEY-----\nb": "a\n*\nb",
		"cut -----BEGIN PRIVATE KEY-----\nMHc":                                    "cut *",
		"client-key-data: LS0tLS1CRUdJTiBFQyBQUklW+Q== end":                       "client-key-data: * end",
		"Authorization: Bearer abcdefghijklmnop":                                  "Authorization: Bearer *",
		"jwt eyJhbGciOiJSUzI1.eyJpc3MiOiJya2U.c2ln end":                           "jwt * end",
		"HTTPS_PROXY=http://me:p@ss@proxy:3128/x":                                 "HTTPS_PROXY=http://*@proxy:3128/x",
		"GET /a?X-Amz-Signature=abc&b=c":                                          "GET /a?X-Amz-Signature=*&b=c",
		`--oidc-client-secret=abc`:                                                `--oidc-client-secret=*`,
		`{"password":"abc"} token: abc`:                                           `{"password":"*"} token: *`,
		"--tls-private-key-file=/ssl/a.pem":                                       "--tls-private-key-file=/ssl/a.pem",
		`saw password = abc here`:                                                 `saw password = * here`,
		`saw password="a b\"c" and secret: 'd e''f' here`:                         `saw password="*" and secret: '*' here`,
		`msg="got {\"token\": \"a b\"}" next`:                                     `msg="got {\"token\": \"*\"}" next`,
		"[Global]\n  password = a b c\nzone = d":                                  "[Global]\n  password = *\nzone = d",
		"run --api-key abc --token --v 2":                                         "run --api-key * --token --v 2",
		`{"auth":"dTpw"} --anonymous-auth=false`:                                  `{"auth":"*"} --anonymous-auth=false`,
		"--token-auth-file=/t":                                                    "--token-auth-file=/t",
	} {
		if got := strings.ReplaceAll(filter.Text(text), Mark, "*"); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestAKnownWordHidesNoOtherSecret(t *testing.T) {
	filter := New([]string{"password", "db-token", "-----BEGIN"})
	for text, want := range map[string]string{
		"saw password=abc db-token: abc":                                    "saw *=* *: *",
		"-----BEGIN EC PRIVATE KEY-----\nMHc\n-----END EC PRIVATE KEY-----": "*",
	} {
		if got := strings.ReplaceAll(filter.Text(text), Mark, "*"); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestJSON(t *testing.T) {
	type object = map[string]any
	data, err := New(nil).JSON(object{
		"Env": []string{"A=one"}, "args": []string{"--password", "two", "kept"},
		"pod": object{"env": []object{{"name": "B", "value": "three"}}, "automountServiceAccountToken": false},
	})
	got := strings.Join(strings.Fields(strings.ReplaceAll(string(data), Mark, "*")), "")
	const want = `{"Env":["A=*"],"args":["--password","*","kept"],` +
		`"pod":{"automountServiceAccountToken":false,"env":[{"name":"B","value":"*"}]}}`
	if err != nil || got != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}
