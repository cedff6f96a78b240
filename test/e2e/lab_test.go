//go:build linux && e2e

package e2e

import (
	"bufio"
	"slices"
	"strings"
	"testing"
	"time"

	"rke/test/harness"
)

// The other tests believe what the harness tells them, so its faults and servers are checked here.
func checkLab(t *testing.T, lab *harness.Lab) {
	host := lab.Host(1)
	lab.Publish(t, harness.Busybox)

	t.Run("a restart counts as a change", func(t *testing.T) {
		host.Run(t, "docker", "run", "-d", "--name", "idle", "--stop-timeout", "0", harness.Busybox, "sleep", "999")
		before := lab.Containers(t, 1)
		before.CheckChanged(t, lab.Containers(t, 1))
		host.Run(t, "docker", "restart", "idle")
		before.CheckChanged(t, lab.Containers(t, 1), "node1/idle")
	})

	t.Run("the relay delays", func(t *testing.T) {
		address := host.StartRelay(t, 200*time.Millisecond)
		began := time.Now()
		conn, err := lab.Dial(t.Context(), "tcp", address+":22")
		harness.NoError(t, err)
		defer func() { _ = conn.Close() }()
		banner, err := bufio.NewReader(conn).ReadString('\n')
		harness.NoError(t, err)
		if took := time.Since(began); !strings.HasPrefix(banner, "SSH-2.0") || took < 300*time.Millisecond {
			t.Errorf("got %q after %s", banner, took)
		}
	})

	t.Run("a program is watched and killed", func(t *testing.T) {
		process := harness.Start(t, lab.Command("sh", "-c", "echo one; echo two >&2; exec sleep 999"))
		process.AwaitOutput(t, "two")
		if result := process.Kill(); result.Code != -1 || result.Stderr != "two\n" || process.Prints("two") {
			t.Errorf("got %+v", result)
		}
	})

	t.Run("S3 keeps objects over a restart", func(t *testing.T) {
		s3 := lab.StartS3(t)
		upload := func(secret string) harness.Result {
			return harness.Run(t, lab.Command("curl", "-fsS", "--cacert", s3.CAFile,
				"--aws-sigv4", "aws:amz:us-east-1:s3",
				"-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--user", s3.AccessKey+":"+secret,
				"-T", s3.CAFile, "https://"+s3.Endpoint+"/"+s3.Bucket+"/kept"))
		}
		upload("wrong").MustFail(t, "403")
		upload(s3.SecretKey).Must(t)
		s3.Stop()
		upload(s3.SecretKey).MustFail(t)
		s3.Start(t)
		if got := s3.Objects(t); !slices.Equal(got, []string{"kept"}) {
			t.Errorf("the bucket holds %q", got)
		}
	})

	t.Run("a power cut keeps the disk, and a wipe does not", func(t *testing.T) {
		host.WriteFile(t, "/opt/marker", "here")
		host.Stop(t)
		host.Start(t)
		harness.Run(t, host.Command("cat", "/opt/marker")).Must(t, "here")
		host.Wipe(t)
		harness.Run(t, host.Command("cat", "/opt/marker")).MustFail(t, "No such file")
	})

	t.Run("offline, only the private registry serves, and only after a login", func(t *testing.T) {
		registry := lab.StartRegistry(t)
		lab.Offline(t)
		image := registry.URL + "/library/" + harness.Busybox
		harness.Run(t, host.Command("docker", "pull", harness.Busybox)).MustFail(t, "connection refused")
		harness.Run(t, host.Command("docker", "pull", image)).MustFail(t, "no basic auth credentials")
		host.Run(t, "docker", "login", "-u", registry.User, "-p", registry.Password, registry.URL)
		host.Run(t, "docker", "pull", image)
	})
}
