package record_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rke/internal/pure/record"
	"rke/internal/tools/rke1test"
)

func treeOf(t *testing.T, content []byte) (tree map[string]any) {
	t.Helper()
	if err := json.Unmarshal(content, &tree); err != nil {
		t.Fatal(err)
	}
	return tree
}

func TestSnapshotGetsNoSecretOfRKE1sFile(t *testing.T) {
	const settings = `{"nodes": [{"address": "kept-1", "sshKey": "hidden", "taints": [{"key": "kept-2"}]}],
		"bastionHost": {"sshKey": "hidden"}, "privateRegistries": [{"url": "kept-3", "password": "hidden"}],
		"sshKeyPath": "-----BEGIN RSA PRIVATE KEY----- hidden", "addons": "hidden",
		"addonsInclude": ["https://me:hidden@kept-4/a?hidden"], "onlyRKE1Knows": "kept-5",
		"cloudProvider": {"azureCloudProvider": {"aadClientCertPath": "hidden"}},
		"network": {"weaveNetworkProvider": {"password": "kept-7"}},
		"services": {"kubelet": {"extraEnv": ["A=hidden"]},
			"etcd": {"backupConfig": {"s3BackupConfig": {"secretKey": "hidden", "bucketName": "kept-6"}}}}}`
	const section = `{"rkeConfig": ` + settings + `}`
	packed := record.ForSnapshot([]byte(`{"desiredState": ` + section + `, "currentState": ` + section + `}`))
	if bytes.Contains(packed, []byte("hidden")) || bytes.Count(packed, []byte("kept-")) != 14 {
		t.Errorf("got %s", packed)
	}
}

func TestSnapshotKeepsTheRestOfAStateFile(t *testing.T) {
	rke1test.Clusters(t, func(t *testing.T, c rke1test.Cluster) {
		content, err := os.ReadFile(c.StatePath())
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(treeOf(t, content), treeOf(t, record.ForSnapshot(content))); diff != "" {
			t.Errorf("(-file +packed):\n%s", diff)
		}
	})
	if ours := formatOne(t, func(*record.Record) {}); !bytes.Equal(record.ForSnapshot(ours), ours) {
		t.Error("a file of ours was changed")
	}
}
