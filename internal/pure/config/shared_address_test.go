package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestNodesMayShareAnAddress(t *testing.T) {
	const first = "nodes:\n- {address: 192.0.2.1, internal_address: 10.0.0.1, user: u, role: [etcd, controlplane]}\n"
	for second, complaint := range map[string]string{
		"port: 2202, internal_address: 10.0.0.2, hostname_override: b": "",
		"port: 2202, hostname_override: b":                             "",
		"port: 22, internal_address: 10.0.0.2, hostname_override: b":   "its own port",
		"port: 2202, internal_address: 10.0.0.1, hostname_override: b": "at which the other hosts reach it",
		"port: 2202, internal_address: 10.0.0.2":                       "a name of its own",
	} {
		_, report := Parse([]byte(first + "- {address: 192.0.2.1, user: u, role: [worker], " + second + "}"))
		if err := report.Err("cluster.yml"); (err == nil) != (complaint == "") ||
			!strings.Contains(fmt.Sprint(err), complaint) {
			t.Errorf("%s: got %v, want %q", second, err, complaint)
		}
	}
}

func TestANodeKeepsItsIdentityAsNeighboursComeAndGo(t *testing.T) {
	// Each step is a file of "name/port" entries, and the addresses that they get.
	for name, steps := range map[string][][2]string{
		"alone, the port means nothing": {{"a/1", "h"}, {"a/2", "h"}, {"b/3", "h"}},
		"a neighbour comes and goes":    {{"a/1", "h"}, {"b/2 a/1", "h:2 h"}, {"a/1", "h"}},
		"the first goes":                {{"a/1", "h"}, {"a/1 b/2", "h h:2"}, {"b/2", "h:2"}, {"b/2", "h:2"}},
		"both from the start":           {{"a/ b/2", "h:22 h:2"}, {"a/22", "h:22"}},
		"both are replaced":             {{"a/1", "h"}, {"a/1 b/2", "h h:2"}, {"c/3", "h:3"}},
		"the first makes room":          {{"a/22", "h"}, {"a/1 b/22", "h h:22"}},
		"the first is renamed":          {{"a/1", "h"}, {"c/1 b/2", "h h:2"}},
	} {
		var known []Node
		for _, step := range steps {
			var file []Node
			for entry := range strings.FieldsSeq(step[0]) {
				node, port, _ := strings.Cut(entry, "/")
				file = append(file, Node{Address: "h", Port: port, HostnameOverride: node, InternalAddress: node})
			}
			for range 2 { // the second time as saved
				known = Identify(file, known)
				var got []string
				for _, n := range known {
					if got = append(got, n.Address); n.Host() != "h" {
						t.Errorf("%s: the host is %s", name, n.Host())
					}
				}
				if strings.Join(got, " ") != step[1] {
					t.Errorf("%s: %s became %s, want %s", name, step[0], got, step[1])
				}
			}
		}
	}
	v6 := Identify([]Node{{Address: "2001:db8::1"}, {Address: "2001:DB8:0::1", Port: "2"}, {Address: "::2"}}, nil)
	if v6[0].Address != "[2001:db8::1]:22" || v6[0].Host() != "2001:db8::1" || v6[2].Host() != "::2" {
		t.Errorf("got %+v", v6)
	}
}
