package apply

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"rke/docker"
	"rke/internal/fleet"
	"rke/services"
)

// agentFile returns an rke executable for Linux on arch: our own, or the one beside it.
func agentFile(arch string) (string, error) {
	self, err := os.Executable()
	if err != nil || runtime.GOOS == "linux" && runtime.GOARCH == arch {
		return self, err
	}
	if target, err := filepath.EvalSymlinks(self); err == nil {
		self = target
	}
	beside := filepath.Join(filepath.Dir(self), "rke_linux-"+arch)
	return beside, checkProgram(beside, arch)
}

// checkProgram keeps a file that hosts cannot run from replacing an agent that works.
func checkProgram(file, arch string) error {
	program, err := elf.Open(file)
	if err != nil {
		return err
	}
	defer func() { _ = program.Close() }()
	if program.Machine != map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch] {
		return fmt.Errorf("%s is not a program for %s", file, arch)
	}
	return nil
}

// AgentVersions has an entry for each architecture on which rke can run as an agent.
func AgentVersions(version string) map[string]string {
	versions := map[string]string{}
	for _, arch := range []string{"amd64", "arm64"} {
		if _, err := agentFile(arch); err == nil {
			versions[arch] = version
		}
	}
	return versions
}

// placeAgent copies rke to a host that lacks this version, and deletes other versions. With no version, the host
// keeps the agent that it has.
func placeAgent(ctx context.Context, remote *fleet.Remote, arch, version string) error {
	if version == "" {
		return nil
	}
	dir, name := path.Split(services.AgentPath(version))
	entries, err := remote.Docker.List(ctx, dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var others []string
	for _, entry := range entries {
		if entry.Name == name {
			return nil
		}
		others = append(others, dir+entry.Name)
	}
	local, err := agentFile(arch)
	if err != nil {
		return err
	}
	to := docker.Destination{Path: dir + name, Mode: 0o755, Overwrite: true}
	if err := remote.UploadFile(ctx, local, to); err != nil || len(others) == 0 {
		return err
	}
	return remote.Docker.Delete(ctx, others...)
}
