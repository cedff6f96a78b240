package config

import "testing"

func TestATypoIsNoVersion(t *testing.T) {
	for _, text := range []string{
		"1", "1.34.", "1.34.x", "1.34.1O", "1.34-rancher1", "1.34.9.1", "1.34.9.", "1.34.9-", "1.34.9 x", "vv1.34.9",
		"1.18446744073709551615.0",
	} {
		if v, _, ok := parseLoosely(text); ok {
			t.Errorf("%q is read as %s", text, v)
		}
	}
	for _, text := range []string{"V1.34.9", " 1.34.9\n", "v1.34.9-rancher1-1", "1.34.9+RKE.01"} {
		if v, err := ParseVersion(text); v != (Version{1, 34, 9}) {
			t.Errorf("%q is read as %s, %v", text, v, err)
		}
	}
}
