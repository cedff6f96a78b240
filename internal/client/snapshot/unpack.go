package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Snapshot is a verified database in a temporary file.
type Snapshot struct {
	DB             string // the file, with etcd's checksum at its end if HasChecksum
	State          []byte // nil if the snapshot holds no state file
	Digest         string // the SHA-256 of the database, in hex
	Size           int64  // of the file
	Revision       int64
	HasChecksum    bool   // false for a copy of a member's own db file
	StorageVersion string // the etcd minor version that wrote it, such as "3.5.0"
}

// Close deletes the temporary file.
func (s *Snapshot) Close() error {
	if err := os.Remove(s.DB); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// UnusableError is why a file could not be unpacked.
type UnusableError struct {
	Path string
	Err  error
}

func (e *UnusableError) Error() string {
	return fmt.Sprintf("cannot use snapshot %s: %v", e.Path, e.Err)
}

func (e *UnusableError) Unwrap() error { return e.Err }

// Unpack verifies a snapshot zip or a bare database, and copies the database into tempDir.
// It only reads path, and leaves nothing behind when it fails.
func Unpack(ctx context.Context, path, tempDir string) (*Snapshot, error) {
	return unpack(ctx, path, workDir{cmp.Or(tempDir, os.TempDir()), CheckTempSpace})
}

func unpack(ctx context.Context, path string, into workDir) (*Snapshot, error) {
	s := new(Snapshot)
	err := s.extract(ctx, path, into)
	if err == nil {
		err = s.inspect(ctx)
	}
	if err != nil {
		return nil, errors.Join(&UnusableError{path, err}, s.Close())
	}
	return s, nil
}

// workDir is where a database is unpacked, and the check that it has room.
type workDir struct {
	dir        string
	checkSpace func(dir string, size int64) error
}

func (s *Snapshot) extract(ctx context.Context, path string, into workDir) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()

	content := bufio.NewReader(file)
	if magic, _ := content.Peek(2); !bytes.Equal(magic, []byte("PK")) {
		if info.Size() > MaxDatabaseSize {
			return tooLarge("the database", uint64(info.Size()), MaxDatabaseSize)
		}
		return s.copyDatabase(ctx, io.LimitReader(content, info.Size()), info.Size(), into)
	}
	zipped, err := openArchive(file, info.Size())
	if err != nil {
		return err
	}
	if s.State, err = zipped.readState(); err != nil {
		return err
	}
	entry, err := zipped.database.Open()
	if err != nil {
		return fmt.Errorf("the zip is corrupt: %w", err)
	}
	defer func() { _ = entry.Close() }()
	return s.copyDatabase(ctx, entryReader{entry}, int64(zipped.database.UncompressedSize64), into)
}

func (s *Snapshot) copyDatabase(ctx context.Context, database io.Reader, size int64, into workDir) error {
	if err := into.checkSpace(into.dir, size); err != nil {
		return err
	}
	content := bufio.NewReaderSize(database, bufferSize)
	if err := checkMagic(content); err != nil {
		return err
	}
	file, err := os.CreateTemp(into.dir, tempPrefix+"*.db")
	if err != nil {
		return err
	}
	s.DB = file.Name()
	check := newChecksummer()
	s.Size, err = io.Copy(io.MultiWriter(contextWriter{ctx}, check, file), content)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	sum, hasChecksum, err := check.finish()
	s.Digest, s.HasChecksum = hex.EncodeToString(sum), hasChecksum
	return err
}

// entryReader says which side of a copy failed.
type entryReader struct{ entry io.Reader }

func (e entryReader) Read(p []byte) (int, error) {
	n, err := e.entry.Read(p)
	if err != nil && err != io.EOF {
		err = fmt.Errorf("the zip is corrupt, or its database is not of the size that it claims: %w", err)
	}
	return n, err
}
