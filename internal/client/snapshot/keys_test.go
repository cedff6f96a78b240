package snapshot

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"rke/internal/pure/config"
	"rke/internal/pure/encryption"
	"rke/internal/pure/record"
	"rke/internal/tools/rke1test"
	"rke/pki"
)

func newKeys(t testing.TB) pki.Bundle {
	t.Helper()
	keys, err := pki.New(false, time.Now())
	must(t, err)
	return keys
}

func TestRKE1Snapshot(t *testing.T) { rke1test.Clusters(t, testRKE1Snapshot) }

func testRKE1Snapshot(t *testing.T, c rke1test.Cluster) {
	s := unpacked(t, c.SnapshotPath())
	if !s.HasChecksum || s.Revision < 100 || s.StorageVersion != "3.5.0" {
		t.Errorf("checksum %v, revision %d, version %q", s.HasChecksum, s.Revision, s.StorageVersion)
	}
	var state struct {
		CurrentState struct {
			CertificatesBundle map[string]struct{ CertificatePEM, KeyPEM string }
			EncryptionConfig   string
		}
	}
	must(t, json.Unmarshal(s.State, &state))
	pairs := map[string]pki.Pair{}
	for name, pair := range state.CurrentState.CertificatesBundle {
		pairs[name] = pki.Pair{Cert: pair.CertificatePEM, Key: pair.KeyPEM}
	}
	keys, err := pki.FromPairs(pairs)
	must(t, err)
	config := state.CurrentState.EncryptionConfig
	must(t, s.CheckKeys(keys, config, ""))
	must(t, s.CheckKeys(keys, config, "registry/"))

	otherConfig, err := encryption.Generate()
	must(t, err)
	wantError(t, s.CheckKeys(newKeys(t), config, ""), "another CA")
	wantError(t, s.CheckKeys(keys, otherConfig, ""), "/registry/secrets/")
	wantError(t, s.CheckKeys(keys, "", ""), "/registry/secrets/")
	if err := s.CheckKeys(keys, config, "/elsewhere"); !errors.Is(err, ErrNoCA) {
		t.Errorf("another prefix: %v", err)
	}
}

func TestCheckKeysJudgesOnlyCurrentValues(t *testing.T) {
	const secret = "/registry/secrets/a/b"
	keys, retired := newKeys(t), "k8s:enc:aescbc:v1:retired:"+strings.Repeat("x", 32)
	ca := rootCA(t, runtime.ContentTypeProtobuf, keys.Kube.Trust())
	otherCA := rootCA(t, runtime.ContentTypeProtobuf, keys.RequestHeader.Trust())
	for name, c := range map[string]struct {
		writes []write
		want   string
	}{
		"rewritten":     {[]write{ca, {secret, retired}, {secret, "plain"}}, ""},
		"deleted":       {[]write{ca, {secret, retired}, {secret, ""}}, ""},
		"JSON storage":  {[]write{rootCA(t, runtime.ContentTypeJSON, keys.Kube.Trust())}, ""},
		"one straggler": {append([]write{ca, {secret, retired}}, manyWrites(2000)...), secret},
		"not a Secret":  {[]write{ca, {"/registry/example.com/things/b", retired}}, "things/b"},
		"replaced CA":   {[]write{ca, otherCA}, "another CA"},
	} {
		t.Run(name, func(t *testing.T) {
			err := unpacked(t, writeFile(t, database(t, c.writes...))).CheckKeys(keys, "", "")
			if c.want == "" {
				must(t, err)
			} else {
				wantError(t, err, c.want)
			}
		})
	}
}

func TestAnOperatorsOwnEncryptionConfigIsNotJudged(t *testing.T) {
	secret := write{"/registry/secrets/a/b", "k8s:enc:aescbc:v1:theirs:" + strings.Repeat("x", 32)}
	s := unpacked(t, writeFile(t, database(t, clusterCA(t), secret)))
	r, err := record.Decode(stateFile(t, 1))
	must(t, err)
	var file config.Cluster
	wantError(t, s.Fits(r, &file), secret.key)
	file.Services.KubeAPI.ExtraArgs = map[string]string{"encryption-provider-config": "/etc/theirs.yaml"}
	must(t, s.Fits(r, &file))
	r.Keys = newKeys(t)
	wantError(t, s.Fits(r, &file), "another CA")
}
