package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWorkIsBoundedAndEveryNodeIsCalled(t *testing.T) {
	var nodes []string
	for i := range 1000 {
		nodes = append(nodes, fmt.Sprintf("node%03d", i))
	}
	addresses := map[string]string{}
	for _, node := range Sample(nodes, 50) {
		addresses[node] = "fd00::1"
	}
	called := map[string]int{}
	for node, checks := range (Options{}).plan(addresses, "10.43.0.9", "test") {
		for _, c := range checks {
			if c.Kind == Traffic && c.Target != node && c.probe[1] == "[fd00::1]:8080" {
				called[c.Target]++
			}
		}
	}
	if len(addresses) != 50 || addresses["node980"] == "" {
		t.Errorf("the sample is %v", addresses)
	}
	for node := range addresses {
		if called[node] != peers {
			t.Errorf("%s is called %d times", node, called[node])
		}
	}
}

func TestDiagnose(t *testing.T) {
	o := Options{Domain: "cluster.local", Names: []string{"hosts.test", "asked.test", "san.test", "split.test"}}
	planned := o.plan(map[string]string{"a": "10.42.0.2", "b": "10.42.1.2"}, "10.43.0.9", "test")
	checks := append(
		read(planned["a"], "7 ok 10.0.0.9 \n0 fail large\n1 ok \n2 ok \n3 ok 10.43.0.9\n4 fail \n5 fail \n6 fail \n"),
		read(planned["b"], "0 ok \n2 ok \n3 fail \n4 fail \n5 fail \n6 fail \n7 fail \n")...)
	hostsFile := ParseHostsFile("127.0.1.1 san.test\n# 10.0.0.1 asked.test\n" +
		"10.0.0.5 x Hosts.test # note\r\n10.0.0.6 hosts.test split.test\n")
	r := Diagnose(checks, []string{"asked.test"}, hostsFile)
	want := []string{
		"from a to b: small packets pass", "on a cannot resolve hosts.test: only the hosts'",
		"on a cannot resolve asked.test. Add",
		"on b do not reach a Service: the pod did not report", "DNS does not answer pods on b",
		"on a cannot resolve san.test, one of the API's", "resolve split.test to 10.0.0.9, but",
	}
	got := append(r.Problems, r.Warnings...)
	if r.Healthy || len(r.Warnings) != 2 || len(got) != len(want) {
		t.Fatalf("healthy: %v\n%s", r.Healthy, strings.Join(got, "\n"))
	}
	for i, text := range want {
		if !strings.Contains(got[i], text) {
			t.Errorf("%q lacks %q", got[i], text)
		}
	}
	if diff := cmp.Diff(map[string]string{"hosts.test": "10.0.0.5"}, r.DNSHosts); diff != "" {
		t.Error(diff)
	}
}
