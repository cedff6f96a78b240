package docker

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"rke/internal/pure/machine"
)

// commitLine follows a writer's data. Without it, the script changes no file.
const commitLine = "commit\n"

// Entry is a file in a host's directory.
type Entry struct {
	Name    string
	Size    int64
	ModTime time.Time
}

// WriteFiles writes and then removes files, named as in machine.Disk. Each is replaced whole
// and synced, and none changes until all have arrived.
func (e *Engine) WriteFiles(ctx context.Context, prefix string, write map[string]machine.File, remove []string) error {
	if len(write)+len(remove) == 0 {
		return nil
	}
	s, err := writeScript(prefix, write, remove)
	if err != nil {
		return err
	}
	return e.runScript(ctx, "writing to "+configDir(prefix), s)
}

func writeScript(prefix string, write map[string]machine.File, remove []string) (script, error) {
	dir, names := configDir(prefix), slices.Sorted(maps.Keys(write))
	for _, name := range slices.Concat(names, remove) {
		if !fs.ValidPath(strings.TrimPrefix(name, "/")) || name == "." || checkPaths(dir+"/"+name) != nil {
			return script{}, fmt.Errorf("%q is neither a file inside %q nor a file's whole path", name, dir)
		}
	}
	onHost := func(name string) string {
		if path.IsAbs(name) {
			return name
		}
		return path.Join(dir, name)
	}
	s := script{name: "write", access: writeFiles, args: []string{token()}}
	var contents []io.Reader
	for _, name := range names {
		file := write[name]
		size := strconv.Itoa(len(file.Content))
		s.args = append(s.args, onHost(name), size, octal(file.Mode), owner(file.UID, file.GID))
		contents = append(contents, strings.NewReader(string(file.Content)))
	}
	s.args = append(s.args, "--")
	for _, name := range remove {
		if _, written := write[name]; !written {
			s.args = append(s.args, onHost(name))
		}
	}
	s.send = func(input io.Writer) error {
		buffered := bufio.NewWriterSize(input, 32<<10)
		if _, err := io.Copy(buffered, io.MultiReader(append(contents, strings.NewReader(commitLine))...)); err != nil {
			return err
		}
		return buffered.Flush()
	}
	return s, nil
}

// octal takes an unset mode to mean the owner alone.
func octal(mode fs.FileMode) string {
	if mode.Perm() == 0 {
		return "600"
	}
	return strconv.FormatUint(uint64(mode.Perm()), 8)
}

func owner(uid, gid int) string { return fmt.Sprintf("%d:%d", uid, gid) }

// Destination says how a file is to lie on a host.
type Destination struct {
	Path string
	Mode fs.FileMode
	// Overwrite lets it replace a file. Otherwise one of that name is fs.ErrExist.
	Overwrite bool
	// Modified, if set, is kept as its time.
	Modified time.Time
}

// Upload streams exactly size bytes to a file, which appears whole or not at all.
func (e *Engine) Upload(ctx context.Context, to Destination, r io.Reader, size int64) error {
	if err := checkPaths(to.Path); err != nil {
		return err
	}
	return e.runScript(ctx, "writing "+to.Path, uploadScript(to, r, size))
}

func uploadScript(to Destination, r io.Reader, size int64) script {
	modified := ""
	if !to.Modified.IsZero() {
		modified = strconv.FormatInt(to.Modified.Unix(), 10)
	}
	return script{
		name: "upload", access: writeFiles,
		args: []string{
			token(), path.Clean(to.Path), strconv.FormatInt(size, 10), octal(to.Mode),
			strconv.FormatBool(to.Overwrite), modified,
		},
		send: func(input io.Writer) error {
			copied, err := io.Copy(input, io.LimitReader(r, size))
			if err != nil {
				return err
			}
			extra, err := io.Copy(io.Discard, io.LimitReader(r, 1))
			if err != nil {
				return err
			}
			if copied+extra != size {
				return fmt.Errorf("the source does not have the expected %d bytes", size)
			}
			_, err = io.WriteString(input, commitLine)
			return err
		},
		onLine: func(key, _ string, _ *bufio.Reader) error {
			if key == "exists" {
				return fs.ErrExist
			}
			return nil
		},
	}
}

// Download streams a file to w. A missing one is fs.ErrNotExist.
func (e *Engine) Download(ctx context.Context, hostPath string, w io.Writer) error {
	if err := checkPaths(hostPath); err != nil {
		return err
	}
	return e.runScript(ctx, "reading "+hostPath, downloadScript(hostPath, w))
}

func downloadScript(hostPath string, w io.Writer) script {
	onLine := func(key, _ string, rest *bufio.Reader) error {
		switch key {
		case "absent":
			return fs.ErrNotExist
		case "file":
			archive := tar.NewReader(rest)
			if _, err := archive.Next(); errors.Is(err, io.EOF) {
				return errCutShort
			} else if err != nil {
				return err
			}
			_, err := io.Copy(w, archive)
			return err
		}
		return nil
	}
	return script{name: "download", access: readFiles, args: []string{hostPath}, onLine: onLine}
}

// Digest returns a file's SHA-256 in hexadecimal, or "" if there is no such file.
func (e *Engine) Digest(ctx context.Context, hostPath string) (digest string, err error) {
	if err := checkPaths(hostPath); err != nil {
		return "", err
	}
	err = e.runScript(ctx, "reading "+hostPath, digestScript(hostPath, &digest))
	return digest, err
}

func digestScript(hostPath string, digest *string) script {
	onLine := func(_, value string, _ *bufio.Reader) error {
		*digest = value
		return nil
	}
	return script{name: "digest", access: readFiles, args: []string{hostPath}, onLine: onLine}
}

// List returns a directory's files by name, leaving out hidden ones. A missing directory is empty.
func (e *Engine) List(ctx context.Context, dir string) ([]Entry, error) {
	if err := checkPaths(dir); err != nil {
		return nil, err
	}
	var entries []Entry
	if err := e.runScript(ctx, "listing "+dir, listScript(dir, &entries)); err != nil {
		return nil, err
	}
	return entries, nil
}

func listScript(dir string, entries *[]Entry) script {
	onLine := func(_, value string, _ *bufio.Reader) error {
		var size, modified int64
		numbers, name, _ := strings.Cut(value, " ./")
		if _, err := fmt.Sscan(numbers, &size, &modified); err != nil {
			return fmt.Errorf("the host's answer %q makes no sense: %w", value, err)
		}
		*entries = append(*entries, Entry{Name: name, Size: size, ModTime: time.Unix(modified, 0).UTC()})
		return nil
	}
	return script{name: "list", access: readFiles, args: []string{dir}, onLine: onLine}
}

// Delete removes files, and directories that have nothing mounted in them. Absent ones are fine.
func (e *Engine) Delete(ctx context.Context, hostPaths ...string) error {
	if err := checkPaths(hostPaths...); err != nil || len(hostPaths) == 0 {
		return err
	}
	s := script{name: "delete", access: writeFiles}
	for _, hostPath := range hostPaths {
		s.args = append(s.args, path.Clean(hostPath))
	}
	return e.runScript(ctx, "deleting files", s)
}

// LinkLogs gives each container's log a link named <name>_<ID>.log in machine.LogLinkDir, and prunes dead links.
func (e *Engine) LinkLogs(ctx context.Context, instances []machine.Instance) error {
	s := script{name: "link-logs", access: writeFiles, args: []string{machine.LogLinkDir}}
	for _, instance := range instances {
		if instance.LogPath != "" {
			s.args = append(s.args, instance.Name+"_"+instance.ID+".log", instance.LogPath)
		}
	}
	return e.runScript(ctx, "linking logs", s)
}
