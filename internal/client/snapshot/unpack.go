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
	file           tempFile
}

// Close deletes the temporary file.
func (s *Snapshot) Close() error { return s.file.discard() }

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
// It only reads path, and leaves nothing behind when it fails. An encrypted one needs one of the identities.
func Unpack(ctx context.Context, path, tempDir string, identities ...Identity) (*Snapshot, error) {
	return unpack(ctx, path, workDir{dir: cmp.Or(tempDir, os.TempDir()), checkSpace: CheckTempSpace}, identities)
}

func unpack(ctx context.Context, path string, into workDir, identities []Identity) (*Snapshot, error) {
	s, source := new(Snapshot), path
	if IsEncrypted(path) {
		zip, err := decrypt(ctx, path, into, identities)
		if err != nil {
			return nil, &UnusableError{path, err}
		}
		defer func() { _ = zip.discard() }()
		source = zip.path
	}
	err := s.extract(ctx, source, into)
	if err == nil {
		err = s.inspect(ctx)
	}
	if err != nil {
		return nil, errors.Join(&UnusableError{path, err}, s.Close())
	}
	return s, nil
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
	file, err := into.create(".db")
	if err != nil {
		return err
	}
	s.DB, s.file = file.path, file
	check := newChecksummer()
	s.Size, err = io.Copy(io.MultiWriter(contextWriter{ctx}, check, file), content)
	if !into.unnamed {
		err = errors.Join(err, file.Close())
	}
	if err != nil {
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
