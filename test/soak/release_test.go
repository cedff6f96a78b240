//go:build soak

package soak

import (
	"os/exec"
	"path/filepath"
	"testing"

	"rke/test/harness"
)

// TestRelease installs the last commit as a user would. Each copy of rke then builds a cluster.
func TestRelease(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell := func(script string) harness.Result {
		cmd := exec.Command("sh", "-ec", script, "sh", harness.Root())
		cmd.Dir = dir
		return harness.Run(t, cmd).Must(t)
	}
	shell(`git clone -q "file://$1" clone; make -C clone install PREFIX="$PWD/prefix"
		make -C clone dist; mv clone/dist .; rm -rf clone`)
	shell(`cd dist; sha256sum -c checksums.txt`).Says(t,
		"rke_linux_amd64.tar.gz: OK", "rke_linux_arm64.tar.gz: OK",
		"rke_darwin_amd64.tar.gz: OK", "rke_darwin_arm64.tar.gz: OK", "rke_windows_amd64.zip: OK")
	shell(`tar tzf dist/rke_darwin_arm64.tar.gz`).Says(t, "rke_linux-amd64", "rke_linux-arm64")
	shell(`mkdir archive; tar xzf dist/rke_linux_amd64.tar.gz -C archive
		archive/rke --version; ldd archive/rke || true`).
		Says(t, "rke version v2.", "not a dynamic executable")

	lab := harness.NewLab(t, 1)
	c := lab.Cluster(t, harness.AllRolesOn(harness.PlainFlannel, 1))
	for _, program := range []string{"archive/rke", "prefix/bin/rke"} {
		up := lab.Command(filepath.Join(dir, program), "up")
		up.Dir = c.Dir
		harness.Run(t, up).Must(t, "Start etcd-rolling-snapshots", "Finished building Kubernetes cluster successfully")
		c.AwaitNodes(t, 1)
		c.RKE(t, "remove", "--force")
	}
}
