package docker

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"rke/internal/client/etcd"
	"rke/internal/client/snapshot"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

const (
	defaultSocket = "/var/run/docker.sock"
	maxFileBytes  = record.MaxSize // the state copy; the script skips other files over 1 MiB
	maxTotalBytes = 64 << 20
	sysResource   = 1 << 24 // CAP_SYS_RESOURCE
)

// Survey looks at the host with one read-only container. What cannot be read is an error, never absent.
func (e *Engine) Survey(ctx context.Context, where machine.Survey) (machine.Disk, error) {
	s, reader, err := surveyScript(where)
	if err == nil {
		err = e.runScript(ctx, "looking at the host", s)
	}
	if err != nil {
		return machine.Disk{}, err
	}
	return reader.result(), nil
}

func configDir(prefix string) string { return path.Join(cmp.Or(prefix, "/"), machine.ConfigDir) }

func surveyScript(where machine.Survey) (script, *surveyReader, error) {
	reader := &surveyReader{
		walDirs: where.WALDirs,
		proxy:   map[string]string{},
		disk:    machine.Disk{Files: map[string]machine.File{}, WALs: map[string]machine.WAL{}},
	}
	args := append([]string{
		configDir(where.Prefix), cmp.Or(where.DockerRoot, "/"), cmp.Or(where.DockerSocket, defaultSocket),
		where.RuntimeRoot, machine.RuntimeSocket, machine.LogLinkDir, where.AuthenticationFile,
		machine.DefaultStore, where.DockerStore, where.KubeletRoot, strings.Join(where.UserFiles, "\n"),
	}, where.WALDirs...)
	s := script{name: "survey", uses: []string{"shims", "usage", "firewalls"}, access: readSystem, args: args}
	s.onLine = reader.onLine
	return s, reader, checkPaths(slices.Concat(args[:1], where.WALDirs, where.UserFiles)...)
}

// surveyReader gathers the answer of scripts/survey.sh.
type surveyReader struct {
	walDirs []string
	disk    machine.Disk
	proxy   map[string]string
	bytes   int64

	userNamespace, hostNetwork, canSetLimits bool
}

func (r *surveyReader) onLine(key, value string, rest *bufio.Reader) (err error) {
	switch key {
	case "files":
		return r.readArchive(rest, func(name string) string { return path.Join(value, name) })
	case "file":
		return r.readArchive(rest, func(string) string { return path.Clean(value) })
	case "unread-file":
		r.disk.Files[value] = machine.File{}
	case "usage":
		err = r.parseUsage(value)
	case "authentication":
		return r.readAuthentication(rest)
	case "wal":
		err = r.parseWAL(value)
	case "snapshots":
		r.disk.Remains.Snapshots = true
	case "snapshot-tails":
		err = r.parseSnapshots(value)
	case "virtual-ip":
		_, address, _ := strings.Cut(value, " ")
		address, _, _ = strings.Cut(address, "/")
		r.disk.VirtualIPs = append(r.disk.VirtualIPs, address)
	case "set-aside":
		r.disk.Remains.SetAside = true
	case "log-link":
		r.disk.LogLinks = append(r.disk.LogLinks, value)
	case "agent":
		r.disk.Agents = append(r.disk.Agents, value)
	default:
		err = r.parseSystem(key, value)
	}
	if err != nil {
		return fmt.Errorf("the host's answer about %q makes no sense: %w", key, err)
	}
	return nil
}

func (r *surveyReader) parseSystem(key, value string) (err error) {
	system := &r.disk.System
	switch key {
	case "machine-id":
		system.MachineID = value
	case "boot-id":
		system.BootID = value
	case "init-started":
		system.InitStarted = value
	case "network-namespace":
		system.NetworkNamespace = value
	case "systemd":
		system.Systemd = true
	case "resolved":
		system.SystemdResolved = true
	case "legacy-iptables":
		system.LegacyIptables = true
	case "noexec":
		system.NoExecMount = value
	case "firewall":
		system.Firewall.Name = value
	case "firewall-names":
		system.Firewall.Names = append(system.Firewall.Names, value)
	case "orphan-pods":
		system.OrphanPods = true
	case "initial-network":
		r.hostNetwork = true
	case "uid-map":
		r.userNamespace = value != "0 0 4294967295"
	case "capabilities":
		var capabilities uint64
		capabilities, err = strconv.ParseUint(value, 16, 64)
		r.canSetLimits = capabilities&sysResource != 0
	case "socket-group":
		system.DockerSocketGID, err = strconv.Atoi(value)
	case "containerd":
		system.ContainerdPath = value
	case "proxy":
		name, setting, _ := strings.Cut(value, "=")
		r.proxy[name] = setting
	case "daemon-json":
		r.parseDaemonConfig(value)
	case "registry-cert":
		system.RegistryCerts = append(system.RegistryCerts, value)
	case "address":
		// The address of a point-to-point link has no length.
		name, address, _ := strings.Cut(value, " ")
		prefix, parseErr := netip.ParsePrefix(address)
		if parseErr != nil {
			var single netip.Addr
			single, err = netip.ParseAddr(address)
			prefix = netip.PrefixFrom(single, single.BitLen())
		}
		system.Addresses = append(system.Addresses, machine.Address{Interface: name, Prefix: prefix})
	case "tcp", "udp":
		var number uint64
		number, err = strconv.ParseUint(value, 16, 16)
		system.Listening = append(system.Listening, machine.Port{Number: int(number), UDP: key == "udp"})
	case "no-module":
		system.MissingModules = append(system.MissingModules, value)
	case "no-controller":
		system.MissingControllers = append(system.MissingControllers, value)
	case "free":
		var blocks, size int64
		_, err = fmt.Sscan(value, &blocks, &size)
		system.FreeBytes = blocks * size
	case "store-space":
		var free, blocks, size int64
		_, err = fmt.Sscan(value, &free, &blocks, &size)
		system.Store = machine.Space{Free: free * size, Size: blocks * size}
	case "store-with-docker":
		system.StoreWithDocker = true
	}
	return err
}

// parseUsage reads a name, what is free, the whole, and the size of their unit.
func (r *surveyReader) parseUsage(value string) error {
	var name string
	var free, whole, unit int64
	_, err := fmt.Sscan(value, &name, &free, &whole, &unit)
	switch usage, room := &r.disk.Usage, (machine.Space{Free: free * unit, Size: whole * unit}); name {
	case "memory":
		usage.Memory = room
	case "pods-memory":
		usage.PodsMemory = max(room.Size-room.Free, 0)
	case "huge-pages":
		usage.HugePages = room.Size
	case "kubelet-disk":
		usage.KubeletDisk = room
	case "kubelet-inodes":
		usage.KubeletInodes = room
	case "store-inodes":
		usage.StoreInodes = room
	}
	return err
}

func unhex(dump string) ([]byte, error) { return hex.DecodeString(strings.ReplaceAll(dump, " ", "")) }

func (r *surveyReader) parseWAL(value string) error {
	position, dump, _ := strings.Cut(value, " ")
	index, err := strconv.Atoi(position)
	if err != nil || index < 0 || index >= len(r.walDirs) {
		return errors.New("no such directory was asked for")
	}
	head, err := unhex(dump)
	r.disk.WALs[r.walDirs[index]] = etcd.ParseWAL(head)
	return err
}

// parseSnapshots reads what `tail -v` prints.
func (r *surveyReader) parseSnapshots(dump string) error {
	text, err := unhex(dump)
	for _, part := range strings.Split("\n"+string(text), "\n==> ./")[1:] {
		if name, tail, ok := strings.Cut(part, " <==\n"); ok {
			r.disk.Snapshots = append(r.disk.Snapshots, snapshot.Describe(name, []byte(tail)))
		}
	}
	slices.SortFunc(r.disk.Snapshots, func(a, b machine.SnapshotFile) int { return cmp.Compare(a.Name, b.Name) })
	return err
}

// parseDaemonConfig reads the proxies of daemon.json, which outrank dockerd's environment.
// Docker's API would give them with their passwords masked.
func (r *surveyReader) parseDaemonConfig(dump string) {
	var config struct{ Proxies map[string]string }
	text, err := unhex(dump)
	if err != nil || json.Unmarshal(text, &config) != nil {
		return // dockerd would not have started with this file, so it is not the one in force
	}
	for name, setting := range config.Proxies {
		if setting != "" {
			r.proxy[strings.ToUpper(strings.ReplaceAll(name, "-", "_"))] = setting
		}
	}
}

func (r *surveyReader) readArchive(stream io.Reader, rename func(string) string) error {
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := rename(header.Name)
		if r.bytes += header.Size; header.Size > maxFileBytes || r.bytes > maxTotalBytes {
			return fmt.Errorf("%s holds too much at %s: the limits are %d MiB a file and %d MiB in all; "+
				"move away what is not rke's",
				machine.ConfigDir, name, maxFileBytes>>20, maxTotalBytes>>20)
		}
		content := make([]byte, header.Size)
		if _, err := io.ReadFull(archive, content); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeLink {
			content = r.disk.Files[rename(header.Linkname)].Content
		}
		mode := fs.FileMode(header.Mode).Perm()
		r.disk.Files[name] = machine.File{Content: content, Mode: mode, UID: header.Uid, GID: header.Gid}
	}
}

func (r *surveyReader) readAuthentication(stream io.Reader) error {
	const name = "authentication-config"
	apart := surveyReader{disk: machine.Disk{Files: map[string]machine.File{}}}
	err := apart.readArchive(stream, func(string) string { return name })
	r.disk.Authentication = string(apart.disk.Files[name].Content)
	return err
}

func (r *surveyReader) result() machine.Disk {
	system := &r.disk.System
	system.CanLowerOOMScore = r.canSetLimits && !r.userNamespace
	system.CanSizeConntrack = r.hostNetwork && !r.userNamespace
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		if setting := cmp.Or(r.proxy[name], r.proxy[strings.ToLower(name)]); setting != "" {
			system.ProxyEnv = append(system.ProxyEnv, name+"="+setting)
		}
	}
	slices.SortStableFunc(system.Listening, func(a, b machine.Port) int { return a.Number - b.Number })
	return r.disk
}
