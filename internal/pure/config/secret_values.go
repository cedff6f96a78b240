package config

import (
	"reflect"
	"regexp"
	"strings"
)

var (
	secretKey  = regexp.MustCompile(`(?i)pass|secret|token|credential|key|^value$|cloud_config`)
	secretLine = regexp.MustCompile(`(?im)^[\s-]*"?[\w.-]*(?:password|secret|token|key|key-data)"?` +
		`\s*[:=]\s*["']?([^\s"']{8,})`)
)

// Secrets lists the values that must not be shown, for taking them out of other programs' output.
func (c *Cluster) Secrets() []string {
	var found []string
	collectSecrets(reflect.ValueOf(*c), "", "", &found)
	return found
}

// SecretsIn lists the values of the keys, passwords and tokens that a config file sets.
func SecretsIn(text string) (found []string) {
	for _, match := range secretLine.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// collectSecrets walks a value that lies under key, within a field that has the given rke tag.
func collectSecrets(v reflect.Value, key, tag string, found *[]string) {
	switch v.Kind() {
	case reflect.String:
		*found = append(*found, secretsOf(v.String(), key, tag)...)
	case reflect.Pointer, reflect.Interface:
		collectSecrets(v.Elem(), key, tag, found)
	case reflect.Struct:
		for i := range v.NumField() {
			field := v.Type().Field(i)
			collectSecrets(v.Field(i), field.Tag.Get("yaml"), field.Tag.Get("rke"), found)
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			collectSecrets(item, key, tag, found)
		}
	case reflect.Map:
		for name, item := range v.Seq2() {
			collectSecrets(item, name.String(), tag, found)
		}
	}
}

func secretsOf(text, key, tag string) []string {
	const plainSetting = 8 // a shorter value of a variable is a word such as true or debug
	switch {
	case text == "" || key == "user":
	case strings.HasSuffix(key, "extra_env"):
		if name, value, _ := strings.Cut(text, "="); len(value) >= plainSetting || secretKey.MatchString(name) {
			return []string{value}
		}
	case tag == "secret", (tag == private || tag == helmValues) &&
		secretKey.MatchString(key), secretName.MatchString(key):
		return append(SecretsIn(text), text)
	}
	return nil
}

// YAML gives the keys that are set, as a cluster.yml.
func (c *Cluster) YAML() ([]byte, error) { return marshal(c) }
