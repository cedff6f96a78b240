package config

import (
	"strings"
	"testing"
)

func TestEditsSince(t *testing.T) {
	for _, test := range []struct{ before, after, want string }{
		{"", "", ""},
		{"cluster_name: a", "cluster_name: b", "cluster_name: a -> b"},
		{"", "services: {etcd: {backup_config: {enabled: false}}}", "services.etcd.backup_config.enabled:  -> false"},
		{"services: {scheduler: {extra_args: {v: 0}}}", "", "services.scheduler.extra_args.v: 0 -> "},
		{"", "ingress: {extra_args: {maxmind-license-key: X}}",
			"ingress.extra_args.maxmind-license-key:  -> (not shown)"},
		{"ingress: {options: {http-snippet: X}}", "ingress: {options: {http-snippet: Y}}",
			"ingress.options.http-snippet: (not shown) -> (not shown)"},
		{"", "ingress: {options: {url: 'https://u:a/X@auth.test/X?code=X'}}",
			"ingress.options.url:  -> https://auth.test/…"},
	} {
		before, _ := Parse([]byte(oneNode + test.before))
		after, _ := Parse([]byte(oneNode + test.after))
		var lines []string
		for _, edit := range after.EditsSince(before.Redacted()) {
			lines = append(lines, edit.Key+": "+edit.Old+" -> "+edit.New)
		}
		same(t, strings.Join(lines, "\n"), test.want)
	}
}
