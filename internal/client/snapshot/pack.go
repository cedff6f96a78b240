package snapshot

import (
	"archive/zip"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/flate"
)

// RKE1 matches entry names exactly, leading slash included.
const (
	databaseDir = "/backup/"
	stateDir    = "/etc/kubernetes/"
	stateSuffix = ".rkestate"

	bufferSize = 256 << 10
)

// Save writes what stream yields to w as a zip, and checks etcd's SHA-256 on the way.
// After an error w holds no readable zip. An empty state is left out.
func Save(ctx context.Context, stream func(io.Writer) (int64, error), name string, state []byte, w io.Writer) error {
	return writeZip(w, name, state, func(entry io.Writer) error {
		check := newChecksummer()
		if _, err := stream(io.MultiWriter(contextWriter{ctx}, check, entry)); err != nil {
			return err
		}
		if check.size > MaxDatabaseSize {
			return tooLarge("the database", uint64(check.size), MaxDatabaseSize)
		}
		_, hasChecksum, err := check.finish()
		if err == nil && !hasChecksum {
			return errors.New("the database is truncated: etcd's checksum never came")
		}
		return err
	})
}

// Pack writes a zip like Save, but takes the database as it is.
func Pack(w io.Writer, name string, db io.Reader, state []byte) error {
	return writeZip(w, name, state, func(entry io.Writer) error {
		_, err := io.Copy(entry, db)
		return err
	})
}

func writeZip(w io.Writer, name string, state []byte, writeDatabase func(io.Writer) error) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if len(state) > MaxStateSize {
		return tooLarge("the state file", uint64(len(state)), MaxStateSize)
	}
	archive := zip.NewWriter(bufio.NewWriterSize(w, bufferSize)) // zip adopts and flushes this buffer
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
		return flate.NewWriter(w, flate.BestSpeed)
	})
	err := addEntry(archive, databaseDir+name, writeDatabase)
	if err == nil && len(state) > 0 {
		err = addEntry(archive, stateDir+name+stateSuffix, func(entry io.Writer) error {
			_, err := entry.Write(state)
			return err
		})
	}
	if err == nil {
		err = archive.Close()
	}
	if err != nil {
		return fmt.Errorf("writing snapshot %q: %w", name, err)
	}
	return nil
}

func addEntry(archive *zip.Writer, name string, write func(io.Writer) error) error {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()}
	header.SetMode(0o600)
	entry, err := archive.CreateHeader(header)
	if err != nil {
		return err
	}
	return write(entry)
}

// contextWriter is a writer that stops a copy when its context ends.
type contextWriter struct{ ctx context.Context }

func (u contextWriter) Write(p []byte) (int, error) { return len(p), context.Cause(u.ctx) }
