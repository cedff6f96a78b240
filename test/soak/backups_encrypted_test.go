//go:build soak

package soak

import (
	"archive/zip"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"

	"rke/test/harness"
)

// encrypting has three hosts with every role, and a bucket.
type encrypting struct {
	*harness.Cluster
	s3  *harness.S3
	key *age.X25519Identity
}

func TestEncryptedSnapshots(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 3)
	key, err := age.GenerateX25519Identity()
	harness.NoError(t, err)
	other, err := age.GenerateX25519Identity()
	harness.NoError(t, err)
	e := encrypting{lab.Workspace(t), lab.StartS3(t), key}
	e.WriteFile(t, "key.txt", key.String())
	e.WriteFile(t, "wrong.txt", other.String())
	e.Configure(t, harness.AllRolesOn(harness.NoPods+fmt.Sprintf(
		"services: {etcd: {backup_config: {encrypt_to: [%s, %q], s3backupconfig: %s}}}", key.Recipient(),
		strings.TrimSpace(harness.ReadFile(t, lab.SSHKey()+".pub")), e.s3.YAML("safe")), 1, 2, 3))
	e.Up(t)
	harness.PlayScenes(t,
		harness.Scene{Name: "no copy is in the clear", Play: e.saves},
		harness.Scene{Name: "a wiped host gets the named ones", Play: e.spreads},
		harness.Scene{Name: "a restore needs a key", Play: e.restores},
		harness.Scene{Name: "download and delete", Play: e.downloadsAndDeletes},
		harness.Scene{Name: "recover needs none", Play: e.recovers},
	)
}

// checkEncrypted opens a file as the manual says to without rke.
func (e encrypting) checkEncrypted(t *testing.T, what, content string) {
	t.Helper()
	archive, err := zip.NewReader(strings.NewReader(content), int64(len(content)))
	if err != nil || len(archive.File) != 1 {
		t.Fatalf("%s is no zip of one entry: %v", what, err)
	}
	entry, err := archive.File[0].Open()
	harness.NoError(t, err)
	_, err = age.Decrypt(entry, e.key)
	harness.NoError(t, err)
}

func (e encrypting) checkAllEncrypted(t *testing.T, hosts ...int) {
	for _, host := range hosts {
		for file := range strings.FieldsSeq(e.Lab.Host(host).Run(t, "ls", "-A", harness.SnapshotDir)) {
			if !strings.Contains(file, "status") {
				e.checkEncrypted(t, file, e.Lab.Host(host).ReadFile(t, harness.SnapshotDir+file))
			}
		}
	}
	for _, key := range e.s3.Objects(t) {
		object, err := e.s3.Client.GetObject(t.Context(), e.s3.Bucket, key, minio.GetObjectOptions{})
		harness.NoError(t, err)
		content, err := io.ReadAll(object)
		harness.NoError(t, err)
		e.checkEncrypted(t, key, string(content))
	}
}

func (e encrypting) saves(t *testing.T) {
	e.Kubectl(t, "create", "secret", "generic", "early", "--from-literal=a=b")
	e.RKE(t, "etcd", "snapshot-save", "--name", "kept")
	harness.Within(t, 5*time.Minute, "each host's scheduled snapshot in the bucket", func() error {
		if objects := e.s3.Objects(t); len(objects) < 4 {
			return fmt.Errorf("it has %v", objects)
		}
		return nil
	})
	e.checkAllEncrypted(t, 1, 2, 3)
	e.Try(t, "status").Says(t, " ago") // with no network plugin, the nodes are not Ready
}

func (e encrypting) spreads(t *testing.T) {
	e.Lab.Host(1).Wipe(t)
	e.Up(t)
	want := e.Lab.Host(2).ReadFile(t, harness.SnapshotDir+"kept.zip")
	if e.Lab.Host(1).ReadFile(t, harness.SnapshotDir+"kept.zip") != want {
		t.Error("the copy differs")
	}
	e.RKE(t, "plan", "--detailed-exitcode")
}

func (e encrypting) restores(t *testing.T) {
	e.Kubectl(t, "delete", "secret", "early")
	restore := []string{"etcd", "snapshot-restore", "--name", "kept"}
	e.CheckUntouched(t, []int{1, 2, 3}, func() {
		e.Try(t, restore...).MustFail(t, "it is encrypted", e.key.Recipient().String(), "Nothing was changed")
		e.Try(t, append(restore, "--identity", "wrong.txt")...).MustFail(t, "no key of --identity",
			"Nothing was changed")
	})
	e.RKE(t, "etcd", "snapshot-verify", "--name", "kept", "--s3", "--identity", e.Lab.SSHKey())
	e.RKE(t, append(restore, "--identity", "key.txt")...)
	e.Kubectl(t, "get", "secret", "early")
}

func (e encrypting) downloadsAndDeletes(t *testing.T) {
	e.RKE(t, "etcd", "snapshot-download", "--name", "kept")
	e.checkEncrypted(t, "the download", e.ReadFile(t, "kept.zip"))
	e.Try(t, "etcd", "snapshot-download", "--name", "kept").MustFail(t, "exists")
	e.CheckDryRun(t, "Delete snapshot kept in s3://", "etcd", "snapshot-delete", "--name", "kept")
	e.RKE(t, "etcd", "snapshot-delete", "--name", "kept")
	if list := e.RKE(t, "etcd", "snapshot-list").Stdout; strings.Contains(list, "kept") {
		t.Errorf("it is left:\n%s", list)
	}
	e.RKE(t, "etcd", "snapshot-verify", "--name", "./kept.zip", "--identity", "key.txt")

	const theirs = "a file that has no label of this cluster"
	_, err := e.s3.Client.PutObject(t.Context(), e.s3.Bucket, "safe/theirs.zip", strings.NewReader(theirs),
		int64(len(theirs)), minio.PutObjectOptions{})
	harness.NoError(t, err)
	e.Try(t, "etcd", "snapshot-delete", "--name", "theirs").MustFail(t, "--from-other-cluster", "Nothing was changed")
	e.RKE(t, "etcd", "snapshot-delete", "--name", "theirs", "--from-other-cluster")
}

func (e encrypting) recovers(t *testing.T) {
	e.Lab.Host(2).Stop(t)
	e.Lab.Host(3).Stop(t)
	e.RKE(t, "etcd", "recover", "--gone", "node2,node3", "--force", "--ssh-wait=1s")
	e.Kubectl(t, "get", "secret", "early")
	e.checkAllEncrypted(t, 1)
}
