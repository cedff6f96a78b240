//go:build soak

package soak

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"rke/internal/client/snapshot"
	"rke/internal/pure/machine"
	"rke/test/harness"
)

const backupFolder = "hourly"

// backupStory is a one-host cluster that keeps its hourly snapshots for an hour, on disk and in S3.
type backupStory struct {
	*harness.Cluster
	host harness.Host
	s3   *harness.S3
}

func TestBackups(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	s := backupStory{host: lab.Host(1), s3: lab.StartS3(t)}
	s.Cluster = lab.Cluster(t, s.config(""))
	s.Up(t)
	s.RKE(t, "status")
	s.RKE(t, "etcd", "snapshot-save", "--name", "first")
	harness.PlayScenes(t,
		harness.Scene{Name: "the newest few outlast an outage", Play: s.outlastsOutage},
		harness.Scene{Name: "a full disk fails the save, and then status", Play: s.reportsFullDisk},
		harness.Scene{Name: "keys that do not fit stop a change", Play: s.stopsAtUnfitKeys},
		harness.Scene{Name: "a rehearsal shares the bucket", Play: s.sharesBucket},
		harness.Scene{Name: "uploads that have failed for long fail status", Play: s.reportsDeadBucket},
	)
}

func (s backupStory) config(etcd string) harness.Config {
	return harness.Config{Nodes: harness.Nodes(harness.AllRoles, s.host.Number), Extra: harness.PlainFlannel + `
dns: {provider: none}
services:
  etcd:
    backup_config: {interval_hours: 1, retention: 1, s3backupconfig: ` + s.s3.YAML(backupFolder) + `}
    ` + etcd}
}

// addOldSnapshot copies a snapshot to disk and bucket as if the agent of this lineage had taken it hours ago.
func (s backupStory) addOldSnapshot(t *testing.T, from, lineage string, hours int) (file string) {
	t.Helper()
	at, sum := time.Now().Add(-time.Duration(hours)*time.Hour), sha256.Sum256([]byte(lineage))
	file = fmt.Sprintf("%s_%x_%s.zip", snapshot.ScheduledName(at), sum[:4], s.host.Name())
	s.host.Shell(t, fmt.Sprintf("cd %s; cp %s.zip %s; touch -d @%d %[3]s", harness.SnapshotDir, from, file, at.Unix()))
	content := strings.NewReader(s.host.ReadFile(t, harness.SnapshotDir+file))
	key, options := backupFolder+"/"+file, minio.PutObjectOptions{}
	if _, err := s.s3.Client.PutObject(t.Context(), s.s3.Bucket, key, content, content.Size(), options); err != nil {
		t.Fatal(err)
	}
	return file
}

func (s backupStory) onDisk(t *testing.T) []string {
	t.Helper()
	return strings.Fields(s.host.Run(t, "ls", harness.SnapshotDir))
}

func (s backupStory) inBucket(t *testing.T) (files []string) {
	t.Helper()
	for _, key := range s.s3.Objects(t) {
		if file, ok := strings.CutPrefix(key, backupFolder+"/"); ok {
			files = append(files, file)
		}
	}
	return files
}

// returnFromOutage has the agent find only snapshots that expired long ago, and waits until it has pruned.
// It returns those that must stay beside the new one; the last is an earlier release's.
func (s backupStory) returnFromOutage(t *testing.T, from string) (kept []string) {
	t.Helper()
	lineage := s.Record(t).Lineage
	s.host.Shell(t, "docker stop "+machine.Snapshots+"; rm -f "+harness.SnapshotDir+"*Z_etcd_*")
	kept = []string{s.addOldSnapshot(t, from, lineage, 5), s.addOldSnapshot(t, from, lineage, 6)}
	surplus := s.addOldSnapshot(t, from, lineage, 7)
	// The release before lineages marked snapshots with the keys' digest.
	kept = append(kept, s.addOldSnapshot(t, from, s.Record(t).ID(), 9))
	s.host.Run(t, "docker", "start", machine.Snapshots)
	harness.Eventually(t, "the oldest to be pruned", func() error {
		if files := slices.Concat(s.onDisk(t), s.inBucket(t)); slices.Contains(files, surplus) {
			return fmt.Errorf("there are %q", files)
		}
		return nil
	})
	checkBackupsKept(t, s.onDisk(t), kept)
	checkBackupsKept(t, s.inBucket(t), kept)
	return kept
}

func checkBackupsKept(t *testing.T, files, kept []string) {
	t.Helper()
	for _, file := range kept {
		if !slices.Contains(files, file) {
			t.Errorf("%s is gone; there are %q", file, files)
		}
	}
}

func (s backupStory) outlastsOutage(t *testing.T) {
	kept := s.returnFromOutage(t, "first")
	ofEarlierRelease := strings.TrimSuffix(kept[len(kept)-1], ".zip")
	s.RKE(t, "etcd", "snapshot-list").Says(t, ofEarlierRelease)
	s.RKE(t, "etcd", "snapshot-verify", "--name", ofEarlierRelease).Says(t, "can be restored")
	if age := backupAge(t, s.RKE(t, "status", "--output", "json")); age > 30*time.Minute {
		t.Errorf("the last snapshot is %s old", age)
	}
}

func backupAge(t *testing.T, status harness.Result) time.Duration {
	t.Helper()
	var report struct{ LastSnapshot *struct{ AgeSeconds int64 } }
	if err := json.Unmarshal([]byte(status.Stdout), &report); err != nil || report.LastSnapshot == nil {
		t.Fatalf("the status has no last snapshot (%v)", err)
	}
	return time.Duration(report.LastSnapshot.AgeSeconds) * time.Second
}

func (s backupStory) awaitUnhealthy(t *testing.T, problem string) (status harness.Result) {
	t.Helper()
	harness.Eventually(t, "status to fail", func() error {
		status = s.Try(t, "status", "--output", "json")
		if status.Code != 1 || !strings.Contains(status.Stdout, problem) {
			return errors.New(status.Output)
		}
		return nil
	})
	return status
}

func (s backupStory) reportsFullDisk(t *testing.T) {
	const dir = harness.SnapshotDir
	s.host.Shell(t, "docker stop "+machine.Snapshots+"; cd "+dir+"; mount -t tmpfs -o size=200m small "+dir+
		"; cp first.zip "+dir+"; touch -d '3 hours ago' "+dir+"first.zip")
	defer s.host.Shell(t, "docker stop "+machine.Snapshots+"; umount "+dir+"; docker start "+machine.Snapshots)
	s.addOldSnapshot(t, "first", s.Record(t).Lineage, 3)
	s.host.WriteFile(t, harness.SnapshotDir+"leftover.zip", "what ends as "+snapshot.Label("another lineage"))
	s.host.Run(t, "docker", "start", machine.Snapshots)

	s.Try(t, "etcd", "snapshot-save", "--name", "no-room").MustFail(t, "node1", "must stay free")
	if slices.Contains(s.onDisk(t), "no-room.zip") || !slices.Contains(s.inBucket(t), "no-room.zip") {
		t.Errorf("the disk has %q and the bucket %q, want it in the bucket only", s.onDisk(t), s.inBucket(t))
	}
	status := s.awaitUnhealthy(t, "no restorable one was saved").Says(t, "must stay free")
	if age := backupAge(t, status); age < 2*time.Hour {
		t.Errorf("the last snapshot is %s old, so a leftover was counted", age)
	}
}

func (s backupStory) stopsAtUnfitKeys(t *testing.T) {
	const key = "/registry/example.com/things/unreadable"
	s.host.Run(t, "docker", "exec", "etcd", "etcdctl", "put", key, "k8s:enc:aescbc:v1:lost:"+strings.Repeat("x", 32))
	s.Try(t, "etcd", "snapshot-save", "--name", "unfit").MustFail(t, "is kept, but cannot be restored", key)
	checkBackupsKept(t, s.onDisk(t), []string{"unfit.zip"})

	before := s.Containers(t)
	s.WriteConfig(t, s.config("extra_args: {snapshot-count: 9000}"))
	s.Try(t, "up").MustFail(t, "keys do not fit", "was not begun")
	before.CheckChanged(t, s.Containers(t))

	s.host.Run(t, "docker", "exec", "etcd", "etcdctl", "del", key)
	s.Up(t).Says(t, "at "+harness.SnapshotDir+"rke_before_change_", "to s3://snapshots/"+backupFolder+"/")
}

func (s backupStory) sharesBucket(t *testing.T) {
	rehearsal := backupStory{host: s.Lab.Host(2), s3: s.s3}
	rehearsal.Cluster = s.Lab.Cluster(t, rehearsal.config(""))
	rehearsal.RKE(t, "etcd", "snapshot-restore", "--name", "first")
	rehearsal.RKE(t, "etcd", "snapshot-save", "--name", "drill")
	s.host.Run(t, "docker", "stop", machine.Snapshots) // so that only the rehearsal's agent prunes
	s.addOldSnapshot(t, "first", s.Record(t).Lineage, 24)
	production := slices.DeleteFunc(s.inBucket(t), func(file string) bool { return strings.Contains(file, "_node2") })
	rehearsal.returnFromOutage(t, "drill")
	checkBackupsKept(t, s.inBucket(t), production)
	s.host.Run(t, "docker", "start", machine.Snapshots)

	before := s.Containers(t)
	for _, command := range []string{"snapshot-verify", "snapshot-restore"} {
		s.Try(t, "etcd", command, "--name", "drill").MustFail(t, "another cluster's", "--from-other-cluster")
	}
	before.CheckChanged(t, s.Containers(t))
	s.RKE(t, "etcd", "snapshot-verify", "--name", "drill", "--from-other-cluster").Says(t, "is sound, but is another")
	stateless := s.Lab.Workspace(t)
	stateless.WriteConfig(t, s.Config)
	stateless.Try(t, "etcd", "snapshot-verify", "--name", "drill").MustFail(t, "another cluster's")

	own := "node1:" + harness.SnapshotDir + "drill.zip"
	s.host.Run(t, "cp", harness.SnapshotDir+"first.zip", harness.SnapshotDir+"drill.zip")
	s.RKE(t, "etcd", "snapshot-verify", "--s3", "--name", "drill").Says(t, "Passed over", own, "can be restored")
	stateless.Try(t, "etcd", "snapshot-restore", "--name", "drill").MustFail(t, "several clusters", own, "10.77.0.12")
	stateless.RKE(t, "etcd", "snapshot-verify", "--name", own).Says(t, "can be restored")
}

func (s backupStory) reportsDeadBucket(t *testing.T) {
	s.s3.Stop()
	s.host.Run(t, "docker", "stop", machine.Snapshots)
	status, err := snapshot.ReadAgentStatus([]byte(s.host.ReadFile(t, harness.SnapshotDir+snapshot.AgentStatusFile)))
	harness.NoError(t, err)
	status.LastUpload = status.LastUpload.Add(-3 * time.Hour)
	backdated, err := json.Marshal(status)
	harness.NoError(t, err)
	s.host.WriteFile(t, harness.SnapshotDir+snapshot.AgentStatusFile, string(backdated))
	s.host.Run(t, "docker", "start", machine.Snapshots)
	s.awaitUnhealthy(t, "was uploaded to S3 for 3 h").Says(t, "refused")
}
