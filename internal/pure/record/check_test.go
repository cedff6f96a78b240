package record

import (
	"bytes"
	"strings"
	"testing"

	"rke/pki"
)

func TestStatesThatNoRKEWritesAreRefused(t *testing.T) {
	r, _ := open(t, "testdata/format1.json")
	good := encode(t, r)
	for _, c := range []struct{ old, new, complaint string }{
		{`"formatVersion": 2`, `"formatVersion": -1`, "formatVersion"},
		{`"formatVersion": 2`, `"formatVersion": 0`, "formatVersion"},
		{`"stage": "restoring"`, `"stage": "melting"`, "record.etcd.stage"},
		{`"stage": "restoring"`, `"stage": "founding"`, "cannot have"},
		{`"stage": "restoring"`, `"stage": ""`, "cannot have"},
		{`"restore": {`, `"lost": {`, "no record.etcd.restore"},
		{`"seed":`, `"lost":`, "seed"},
		{`"hostPath":`, `"lost":`, "hostPath"},
		{`"kube": {`, `"kube": {"stage": "melting",`, "the stage of kube-ca"},
		{`"kube": {`, `"kube": {"stage": "trusting",`, "next"},
		{`"requestHeader": {`, `"requestHeader": {"stage": "overlap",`, "stage"},
		{`"kubernetesVersion": "v1.34.3"`, `"kubernetesVersion": ""`, "kubernetesVersion"},
		{`"etcdVersion": "v3.6.14"`, `"etcdVersion": "new"`, "etcdVersion"},
		{`"networkPlugin": "`, `"networkPlugin": "x`, "networkPlugin"},
		{`"dnsProvider": "`, `"dnsProvider": "x`, "dnsProvider"},
		{`"ingressProvider": "`, `"ingressProvider": "x`, "ingressProvider"},
		{`"worker"`, `"idler"`, "role"},
		{`"address":`, `"lost":`, "address"},
	} {
		_, err := Decode(bytes.ReplaceAll(good, []byte(c.old), []byte(c.new)))
		if err == nil || !strings.Contains(err.Error(), c.complaint) {
			t.Errorf("%s in place of %s gives %v, want %q", c.new, c.old, err, c.complaint)
		}
	}
}

func TestNoStateIsWrittenThatCouldNotBeRead(t *testing.T) {
	for complaint, spoil := range map[string]func(*Record){
		"16 MiB":            func(r *Record) { r.Issuer = strings.Repeat("x", MaxSize) },
		"record.etcd.stage": func(r *Record) { r.Etcd.Restore = nil },
		"lacks":             func(r *Record) { r.Keys.ServiceAccount = pki.Pair{} },
	} {
		r, _ := open(t, "testdata/format1.json")
		spoil(&r)
		if data, err := Encode(r); data != nil || err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %d bytes and %v, want %q", len(data), err, complaint)
		}
	}
}
