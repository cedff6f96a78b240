package docker

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"time"
)

const chunkSize = 4 << 20

// MoveStranded copies what StrandedData found to the same paths on the host, and leaves the container as it is.
// It merges into directories that exist, but a directory in which any file would be replaced by a different one
// is refused whole. It can be repeated. The data passes through this machine: only so does every storage driver
// hand it out.
func (e *Engine) MoveStranded(ctx context.Context, containerID string, dirs []string) error {
	if err := checkPaths(dirs...); err != nil {
		return err
	}
	for _, dir := range dirs {
		what := "moving " + dir + " out of the kubelet's container"
		archive, _, err := e.api.CopyFromContainer(ctx, containerID, path.Clean(dir))
		if err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		err = e.runScript(ctx, what, moveScript(path.Clean(dir), archive))
		_ = archive.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func moveScript(dir string, archive io.Reader) script {
	send := func(input io.Writer) error {
		buffered := bufio.NewWriterSize(chunkWriter{input}, chunkSize)
		if err := repack(tar.NewWriter(buffered), tar.NewReader(archive)); err != nil {
			return err
		}
		if err := buffered.Flush(); err != nil {
			return err
		}
		_, err := io.WriteString(input, "0\n"+commitLine)
		return err
	}
	return script{name: "move", access: writeFiles, args: []string{dir}, send: send}
}

// repack puts Docker's archive below data/, in the format in which BusyBox reads files of any size.
// BusyBox gives links no owner, so a last file lists those.
func repack(out *tar.Writer, in *tar.Reader) error {
	var linkOwners bytes.Buffer
	for {
		from, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		to := &tar.Header{
			Format: tar.FormatGNU, Typeflag: from.Typeflag, Name: "data/" + from.Name, Linkname: from.Linkname,
			Size: from.Size, Mode: from.Mode, Uid: from.Uid, Gid: from.Gid, ModTime: from.ModTime,
			Devmajor: from.Devmajor, Devminor: from.Devminor,
		}
		switch to.Typeflag {
		case tar.TypeLink:
			to.Linkname = "data/" + to.Linkname
		case tar.TypeSymlink:
			fmt.Fprintf(&linkOwners, "%s\x00%s\x00", owner(to.Uid, to.Gid), to.Name)
		}
		if err := out.WriteHeader(to); err != nil {
			return err
		}
		if _, err := io.Copy(out, in); err != nil { //nolint:gosec // not compressed
			return err
		}
	}
	list := &tar.Header{Name: "link-owners", Mode: 0o600, Size: int64(linkOwners.Len()), ModTime: time.Unix(1, 0)}
	if err := out.WriteHeader(list); err != nil {
		return err
	}
	if _, err := linkOwners.WriteTo(out); err != nil {
		return err
	}
	return out.Close()
}

// chunkWriter puts a line with its size before each write, since tar would read on to the end of the input.
type chunkWriter struct{ io.Writer }

func (w chunkWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if _, err := fmt.Fprintln(w.Writer, len(p)); err != nil {
		return 0, err
	}
	return w.Writer.Write(p)
}
