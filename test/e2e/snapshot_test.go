//go:build e2e

package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rke/test/harness"
)

// oddName must stay text in every script.
const oddName = "it's $(one) *"

// snapshotServices encrypts Secrets and moves etcd's directories.
func snapshotServices(etcd string) string {
	return `services:
  kube-api: {secrets_encryption_config: {enabled: true}}
  etcd:
    extra_args: {data-dir: /var/lib/rancher/etcd/data, wal-dir: /var/lib/rancher/etcd/wal/wal_dir}
    ` + etcd + "\n"
}

type snapshotStory struct {
	*harness.Cluster
	s3 *harness.S3
}

func TestSnapshots(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	s := snapshotStory{s3: lab.StartS3(t)}
	s.Cluster = lab.Cluster(t, s.config(1, s.s3.YAML("daily")))
	t.Run("up refuses a bucket that it cannot write to", s.refusesBadBucket)
	t.Run("save, list and verify", s.saves)
	t.Run("a bad snapshot changes no container", s.refusesBadSnapshots)
	t.Run("a restore brings objects back and later ones go", s.restoresInPlace)
	t.Run("a scheduled snapshot restores onto a new host from S3 alone", s.restoresFromS3)
}

func (s snapshotStory) config(host int, bucket string) harness.Config {
	return harness.Config{
		Nodes: harness.Nodes(harness.AllRoles, host),
		Extra: harness.NoExtras + snapshotServices("backup_config: {interval_hours: 1, s3backupconfig: "+bucket+"}"),
	}
}

func (s snapshotStory) refusesBadBucket(t *testing.T) {
	good, wrong := s.Config, *s.s3
	wrong.SecretKey = "not-the-secret-key"
	s.WriteConfig(t, s.config(1, wrong.YAML("daily")))
	s.Try(t, "up").MustFail(t, "cannot upload snapshots", "Nothing was changed")
	s.WriteConfig(t, good)
	s.Up(t)
}

func (s snapshotStory) saves(t *testing.T) {
	s.Kubectl(t, "create", "secret", "generic", "early", "--from-literal=word=swordfish")
	s.Try(t, "etcd", "snapshot-save", "--name", oddName).
		Must(t, "Finished saving/uploading snapshot ["+oddName+"] on all etcd hosts")
	s.Try(t, "etcd", "snapshot-save", "--name", oddName).MustFail(t, "already exists")
	got, want := snapshotCopies(t, s.Cluster)[oddName], []string{"node1", "s3://snapshots/daily/"}
	if !slices.Equal(got, want) {
		t.Fatalf("the copies are in %q, want %q", got, want)
	}
	s.Try(t, "etcd", "snapshot-verify", "--s3", "--name", oddName).Must(t, "s3://snapshots/daily/", "can be restored")
}

// snapshotCopies gives the places of each snapshot.
func snapshotCopies(t *testing.T, c *harness.Cluster, flags ...string) map[string][]string {
	t.Helper()
	var list []struct {
		Name   string
		Copies []struct{ Where string }
	}
	c.RKE(t, append([]string{"etcd", "snapshot-list", "--output", "json"}, flags...)...).JSON(t, &list)
	places := map[string][]string{}
	for _, snapshot := range list {
		for _, c := range snapshot.Copies {
			places[snapshot.Name] = append(places[snapshot.Name], c.Where)
		}
	}
	return places
}

func (s snapshotStory) refusesBadSnapshots(t *testing.T) {
	good := s.Lab.Host(1).ReadFile(t, harness.SnapshotDir+oddName+".zip")
	db := snapshotDatabase(t, good)
	flipped := slices.Clone(db)
	flipped[len(flipped)/2] ^= 1
	s.WriteFile(t, "truncated.zip", good[:len(good)/2])
	s.WriteFile(t, "flipped.db", string(flipped))
	s.WriteFile(t, "absurd.zip", absurdSnapshotZip(t))
	s.WriteFile(t, "bare.db", string(db))

	before, state := s.Containers(t), s.ReadFile(t, "cluster.rkestate")
	for name, complaint := range map[string]string{
		"absent.zip": "was not found", "truncated.zip": "truncated", "flipped.db": "SHA-256 does not match",
		"absurd.zip": "the limit is",
	} {
		s.Try(t, "etcd", "snapshot-restore", "--name", name).MustFail(t, complaint, "Nothing was changed")
	}
	stranger := s.Lab.Workspace(t)
	stranger.WriteConfig(t, s.Config)
	stranger.Up(t, "--init")
	stranger.Try(t, "etcd", "snapshot-restore", "--name", s.Path("bare.db")).
		MustFail(t, "do not fit", "Nothing was changed")
	s.Try(t, "etcd", "snapshot-verify", "--name", "bare.db").Must(t, "can be restored")

	before.CheckChanged(t, s.Containers(t))
	if s.ReadFile(t, "cluster.rkestate") != state {
		t.Fatal("the state file changed")
	}
}

func snapshotDatabase(t *testing.T, zipped string) []byte {
	t.Helper()
	archive, err := zip.NewReader(strings.NewReader(zipped), int64(len(zipped)))
	harness.NoError(t, err)
	if got, want := archive.File[0].Name, "/backup/"+oddName; got != want {
		t.Fatalf("the zip's first entry is %q, want RKE1's %q", got, want)
	}
	var db bytes.Buffer
	entry, err := archive.File[0].Open()
	if err == nil {
		_, err = db.ReadFrom(entry)
	}
	harness.NoError(t, err)
	return db.Bytes()
}

func absurdSnapshotZip(t *testing.T) string {
	t.Helper()
	var out strings.Builder
	archive := zip.NewWriter(&out)
	header := &zip.FileHeader{Name: "/backup/absurd", Method: zip.Deflate, UncompressedSize64: 1 << 50}
	if _, err := archive.CreateRaw(header); err != nil {
		t.Fatal(err)
	}
	harness.NoError(t, archive.Close())
	return out.String()
}

func checkEarlySecret(t *testing.T, c *harness.Cluster) {
	t.Helper()
	got := c.Kubectl(t, "get", "secret", "early", "-o", "go-template={{.data.word | base64decode}}")
	if got != "swordfish" {
		t.Fatalf("the Secret holds %q", got)
	}
}

func (s snapshotStory) restoresInPlace(t *testing.T) {
	host, name := s.Lab.Host(1), oddName+".zip"
	s.Kubectl(t, "delete", "secret", "early")
	createLate := func() (revision int64) {
		printed := s.Kubectl(t, "create", "configmap", "late", "-o", "jsonpath={.metadata.resourceVersion}")
		_, err := fmt.Sscan(printed, &revision)
		harness.NoError(t, err)
		return revision
	}
	before := createLate()
	zipped := host.ReadFile(t, harness.SnapshotDir+name)

	s.CheckDryRun(t, "Restore", "etcd", "snapshot-restore", "--name", name)
	s.Try(t, "etcd", "snapshot-restore", "--name", name).Must(t,
		"Finished building Kubernetes cluster successfully",
		"Finished restoring snapshot ["+name+"] on all etcd hosts")

	checkEarlySecret(t, s.Cluster)
	// Creating it again shows that it is gone.
	if after := createLate(); after < before+1_000_000 {
		t.Errorf("the revision went from %d to %d, so it was not bumped", before, after)
	}
	if host.ReadFile(t, harness.SnapshotDir+name) != zipped {
		t.Error("the snapshot was modified")
	}
	host.Shell(t, `ls /var/lib/etcd/data/set-aside-*/snap/db /var/lib/etcd/wal/wal_dir.set-aside-*/*.wal
		test ! -e /opt/rke/etcd-snapshots-restore`)
	if kept, _ := filepath.Glob(s.Path("cluster.rkestate.before-restore-*")); len(kept) != 1 {
		t.Errorf("the old state files are %q, want one", kept)
	}
}

func (s snapshotStory) restoresFromS3(t *testing.T) {
	// Dating its files back makes the next snapshot due, as an hour's wait would.
	host, earlier := s.Lab.Host(1), s.s3.Objects(t)
	host.Shell(t, "docker stop etcd-rolling-snapshots; cd "+harness.SnapshotDir+"; rm -f ./*Z_etcd_*")
	var schedule struct{ ClusterID string }
	harness.NoError(t, json.Unmarshal([]byte(host.ReadFile(t, "/etc/kubernetes/rke/snapshots.json")), &schedule))
	mark := fmt.Sprintf("%x", sha256.Sum256([]byte(schedule.ClusterID)))[:8]
	overdue := time.Now().Add(-2*time.Hour).UTC().Format(time.RFC3339) + "_etcd_" + mark + "_node1.zip"
	host.Run(t, "cp", harness.SnapshotDir+oddName+".zip", harness.SnapshotDir+overdue)
	host.Run(t, "docker", "start", "etcd-rolling-snapshots")
	var scheduled string
	harness.Eventually(t, "a scheduled snapshot in S3", func() error {
		for _, key := range s.s3.Objects(t) {
			scheduled = filepath.Base(key)
			if strings.Contains(key, "Z_etcd_") && scheduled != overdue && !slices.Contains(earlier, key) {
				return nil
			}
		}
		return os.ErrNotExist
	})
	host.Stop(t)

	c := s.Lab.Cluster(t, harness.AllRolesOn(harness.NoExtras+snapshotServices(""), 2))
	c.RKE(t, append([]string{"etcd", "snapshot-restore", "--name", scheduled, "--folder", "daily"}, s.s3.Flags()...)...)

	checkEarlySecret(t, c)
	c.Kubectl(t, "get", "configmap", "late")
	c.AwaitNodes(t, 2)
	if pods := c.Kubectl(t, "get", "pods", "-A", "--field-selector", "spec.nodeName=node1", "-o", "name"); pods != "" {
		t.Errorf("the old node still has pods: %s", pods)
	}
	c.CheckPodNetwork(t, 2, 2)
	c.RKE(t, "plan", "--detailed-exitcode")
}
