//go:build soak

package soak

import (
	"archive/zip"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"rke/test/harness"
)

func TestSnapshotSchedule(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	host, s3 := lab.Host(1), lab.StartS3(t)
	with := func(etcd string) harness.Config {
		return harness.AllRolesOn(harness.NoPods+"services: {etcd: "+etcd+"}\n", 1)
	}
	scheduled := func() []string {
		return strings.Fields(host.Shell(t, "ls "+harness.SnapshotDir+" | grep Z_etcd_ || true"))
	}
	c := lab.Cluster(t, with("{creation: 3s, retention: 10s}"))
	c.Up(t)
	c.RKE(t, "etcd", "snapshot-save", "--name", "mine")

	t.Run("creation and retention prune only scheduled snapshots", func(t *testing.T) {
		var first []string
		harness.Eventually(t, "the first snapshot to be pruned", func() error {
			now := scheduled()
			if len(first) == 0 {
				first = now
			}
			if len(now) == 0 || slices.Contains(now, first[0]) {
				return fmt.Errorf("there are %q", now)
			}
			return nil
		})
		host.Run(t, "test", "-s", harness.SnapshotDir+"mine.zip")
	})

	t.Run("a snapshot taken while S3 is down is uploaded later", func(t *testing.T) {
		c.WriteConfig(t, with("{backup_config: {interval_hours: 1, s3backupconfig: "+s3.YAML("hourly")+"}}"))
		c.Up(t)
		s3.Stop()
		// With none on disk, the next is due two minutes after the start.
		host.Shell(t, "docker stop etcd-rolling-snapshots; rm "+harness.SnapshotDir+"*Z_etcd_*; "+
			"docker start etcd-rolling-snapshots")
		harness.Eventually(t, "status to report the outage", func() error {
			if status := c.Try(t, "status"); len(scheduled()) == 0 || !strings.Contains(status.Output, "refused") {
				return errors.New(status.Output)
			}
			return nil
		})
		s3.Start(t)
		harness.Eventually(t, "the upload", func() error {
			if objects := s3.Objects(t); !slices.Contains(objects, "hourly/"+scheduled()[0]) {
				return fmt.Errorf("the bucket has %q", objects)
			}
			return nil
		})
	})
}

func TestRestoreFromEachKindOfFile(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	s3 := lab.StartS3(t)
	c := lab.Cluster(t, harness.Config{
		Nodes: serverAndWorker(),
		Extra: harness.PlainFlannel + harness.Encrypted,
	})
	c.Up(t)
	pair := c.StartPodPair(t, harness.Busybox, 1, 2)
	pair.Check(t)
	webProcess := lab.Host(2).Run(t, "pgrep", "-x", "httpd", "-o")
	c.Kubectl(t, "create", "secret", "generic", "early", "--from-literal=word=swordfish")

	bucket := append(s3.Flags(), "--region", "us-east-1")
	c.RKE(t, append([]string{"etcd", "snapshot-save", "--name", "saved", "--folder", "a/b"}, bucket...)...)
	lab.Host(1).Run(t, "docker", "exec", "etcd", "etcdctl", "snapshot", "save", "/var/lib/rancher/etcd/bare.db")
	bare := lab.Host(1).ReadFile(t, "/var/lib/etcd/bare.db")
	c.WriteFile(t, "bare.db", bare)
	writeZip(t, c.Path("stateless.zip"), "backup/stateless", bare)

	for _, form := range []struct {
		name, keysIn string
		args         []string
	}{
		{"a bare snapshot", "cluster.rkestate", []string{"bare.db"}},
		{"a zip without a state file", "cluster.rkestate", []string{"stateless.zip"}},
		{"the local state", "cluster.rkestate", []string{"saved", "--use-local-state"}},
		{"an s3 name", "the snapshot's state file",
			append([]string{"s3://" + s3.Bucket + "/a/b/saved.zip"}, bucket...)},
	} {
		restored := t.Run(form.name, func(t *testing.T) {
			c.Kubectl(t, "delete", "secret", "early")
			c.Try(t, append([]string{"etcd", "snapshot-restore", "--name"}, form.args...)...).
				Must(t, form.keysIn+" fit")
			c.AwaitKubectl(t, "swordfish", "get", "secret", "early", "-o", "go-template={{.data.word | base64decode}}")
			pair.Check(t)
			if now := lab.Host(2).Run(t, "pgrep", "-x", "httpd", "-o"); now != webProcess {
				t.Errorf("the worker's pod was process %s, and is %s", webProcess, now)
			}
			c.RKE(t, "plan", "--detailed-exitcode")
		})
		if !restored {
			return
		}
	}
}

func writeZip(t *testing.T, path, name, content string) {
	t.Helper()
	file, err := os.Create(path)
	harness.NoError(t, err)
	archive := zip.NewWriter(file)
	entry, err := archive.Create(name)
	if err == nil {
		_, err = entry.Write([]byte(content))
	}
	harness.NoError(t, errors.Join(err, archive.Close(), file.Close()))
}
