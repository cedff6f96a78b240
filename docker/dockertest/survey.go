// Package dockertest lets a simulated Docker answer as the helper containers do.
package dockertest

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"

	"rke/internal/client/etcd"
	"rke/internal/pure/machine"
)

// Success is the whole output of a helper that has done its job and has nothing to tell.
const Success = "end\n"

// SurveyWALDirs picks machine.Survey.WALDirs out of the command of a container whose machine.HelperLabel is "survey".
func SurveyWALDirs(command []string) []string { return command[min(15, len(command)):] }

// EncodeSurvey writes the standard output of a survey that asked for walDirs and found disk.
func EncodeSurvey(w io.Writer, walDirs []string, disk machine.Disk) error {
	var out bytes.Buffer
	encodeSystem(&out, disk.System)
	for name, room := range map[string]machine.Space{
		"memory": disk.Usage.Memory, "pods-memory": {Size: disk.Usage.PodsMemory},
		"store-inodes": disk.Usage.StoreInodes,
		"kubelet-disk": disk.Usage.KubeletDisk, "kubelet-inodes": disk.Usage.KubeletInodes,
	} {
		fmt.Fprintln(&out, "usage", name, room.Free, room.Size, 1)
	}
	for index, dir := range walDirs {
		if wal, found := disk.WALs[dir]; found {
			head, err := etcd.EncodeWAL(wal)
			if err != nil {
				return err
			}
			fmt.Fprintf(&out, "wal %d %x\n", index, head)
		}
	}
	sayEach(&out, "log-link", disk.LogLinks)
	out.WriteString("files .\n")
	archive := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(disk.Files)) {
		file := disk.Files[name]
		header := &tar.Header{
			Name: name, Size: int64(len(file.Content)), Mode: int64(file.Mode.Perm()), Uid: file.UID, Gid: file.GID,
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(file.Content); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	out.WriteString(Success)
	_, err := out.WriteTo(w)
	return err
}

func sayEach(out *bytes.Buffer, key string, values []string) {
	for _, value := range values {
		fmt.Fprintln(out, key, value)
	}
}

func encodeSystem(out *bytes.Buffer, system machine.System) {
	fmt.Fprintf(out, "machine-id %s\nboot-id %s\nsocket-group %d\ncontainerd %s\nfree %d 1\n",
		system.MachineID, system.BootID, system.DockerSocketGID, system.ContainerdPath, system.FreeBytes)
	fmt.Fprintln(out, "store-space", system.Store.Free, system.Store.Size, 1)
	for line, holds := range map[string]bool{
		"systemd":              system.Systemd,
		"resolved":             system.SystemdResolved,
		"legacy-iptables":      system.LegacyIptables,
		"orphan-pods":          system.OrphanPods,
		"store-with-docker":    system.StoreWithDocker,
		"initial-network":      system.CanSizeConntrack,
		"capabilities 1000000": system.CanLowerOOMScore,
	} {
		if holds {
			fmt.Fprintln(out, line)
		}
	}
	if system.NoExecMount != "" {
		fmt.Fprintln(out, "noexec", system.NoExecMount)
	}
	sayEach(out, "proxy", system.ProxyEnv)
	sayEach(out, "registry-cert", system.RegistryCerts)
	sayEach(out, "no-module", system.MissingModules)
	sayEach(out, "no-controller", system.MissingControllers)
	for _, address := range system.Addresses {
		fmt.Fprintln(out, "address", address.Interface, address.Prefix)
	}
	for _, port := range system.Listening {
		protocol := "tcp"
		if port.UDP {
			protocol = "udp"
		}
		fmt.Fprintf(out, "%s %04X\n", protocol, port.Number)
	}
}
