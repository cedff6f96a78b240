package snapshot

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"strings"

	"github.com/klauspost/compress/flate"
)

// Limits on what a snapshot may hold. etcd advises a database of at most 8 GiB.
const (
	MaxDatabaseSize = 64 << 30
	MaxStateSize    = 64 << 20

	maxDirectorySize = 1 << 20
	maxDeflateRatio  = 1032 // the most that the format can achieve
)

// archive is a snapshot zip whose directory is plausible.
type archive struct {
	database *zip.File
	state    *zip.File // may be nil
}

func openArchive(file io.ReaderAt, size int64) (archive, error) {
	limited := &limitedReaderAt{file, maxDirectorySize}
	reader, err := zip.NewReader(limited, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // no entry's name is ever used as a path
		return archive{}, fmt.Errorf("the zip is truncated or corrupt: %w", err)
	}
	limited.left = math.MaxInt64
	reader.RegisterDecompressor(zip.Deflate, flate.NewReader)

	var databases, states []*zip.File
	for _, entry := range reader.File {
		switch {
		case entry.Mode().IsDir() || strings.HasPrefix(path.Base(entry.Name), "."): // added by whoever zipped it again
		case strings.HasSuffix(entry.Name, stateSuffix) && !strings.HasPrefix(entry.Name, databaseDir):
			states = append(states, entry)
		default:
			databases = append(databases, entry)
		}
	}
	if len(databases) != 1 || len(states) > 1 {
		return archive{}, fmt.Errorf("the zip should hold one database and at most one state file, but has %d and %d",
			len(databases), len(states))
	}
	a := archive{database: databases[0]}
	err = checkEntrySize("the database", a.database, size, MaxDatabaseSize)
	if err == nil && len(states) == 1 {
		a.state = states[0]
		err = checkEntrySize("the state file", a.state, size, MaxStateSize)
	}
	return a, err
}

// checkEntrySize judges an entry's stated size. The zip reader then holds the entry to it.
func checkEntrySize(what string, entry *zip.File, zipSize int64, limit uint64) error {
	switch claimed := entry.UncompressedSize64; {
	case claimed > limit:
		return tooLarge(what, claimed, limit)
	case entry.CompressedSize64 > uint64(zipSize) || claimed/maxDeflateRatio > entry.CompressedSize64:
		return fmt.Errorf("the zip is corrupt: %s claims %d bytes, more than the file could hold", what, claimed)
	}
	return nil
}

func tooLarge(what string, size, limit uint64) error {
	return fmt.Errorf("%s has %d bytes; the limit is %d MiB", what, size, limit>>20)
}

func (a archive) readState() ([]byte, error) {
	if a.state == nil {
		return nil, nil
	}
	var state []byte
	entry, err := a.state.Open()
	if err == nil {
		defer func() { _ = entry.Close() }()
		state, err = io.ReadAll(entry)
	}
	if err != nil {
		return nil, fmt.Errorf("the state file in the zip is corrupt: %w", err)
	}
	return state, nil
}

// limitedReaderAt keeps a zip with millions of entries from filling memory.
type limitedReaderAt struct {
	file io.ReaderAt
	left int64
}

func (b *limitedReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	if b.left -= int64(len(p)); b.left < 0 {
		return 0, errors.New("it lists far more files than a snapshot has")
	}
	return b.file.ReadAt(p, offset)
}
