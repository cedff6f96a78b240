package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"

	"rke/internal/client/etcd"
)

const (
	boltMagic       = 0xED0CDAED
	boltMagicOffset = 16

	// Records are filed under "<8-byte revision>_<8-byte index>", with one more byte for a deletion.
	revisionKeySize = 17

	// Pages that bbolt has touched stay in memory until it closes the file, so a walk reopens it this often.
	walkBatchBytes = 1 << 20
)

// checkMagic refuses what is no database before any of it is copied.
func checkMagic(content *bufio.Reader) error {
	head, err := content.Peek(boltMagicOffset + 4)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err != nil || binary.LittleEndian.Uint32(head[boltMagicOffset:]) != boltMagic {
		return errors.New("it holds no etcd database")
	}
	return nil
}

// inspect reads the database's version and revision, and proves that every record can be reached.
func (s *Snapshot) inspect(ctx context.Context) error {
	err := view(s.DB, func(tx *bbolt.Tx) error {
		if tx.Size() > s.Size {
			return fmt.Errorf("the database is truncated: it has %d of its %d bytes", s.Size, tx.Size())
		}
		if err := checkPages(tx); err != nil {
			return err
		}
		if tx.Bucket([]byte("key")) == nil || tx.Bucket([]byte("meta")) == nil {
			return errors.New("the database is not etcd's")
		}
		if s.StorageVersion = string(lookUp(tx, "meta", "storageVersion")); s.StorageVersion == "" {
			s.StorageVersion = string(lookUp(tx, "cluster", "clusterVersion")) // before etcd 3.6
		}
		// Compaction can remove the newest record, if that was a deletion.
		if compacted := lookUp(tx, "meta", "scheduledCompactRev"); len(compacted) >= revisionKeySize {
			s.Revision = int64(binary.BigEndian.Uint64(compacted))
		}
		return nil
	})
	if err == nil {
		err = walk(ctx, s.DB, func(r keyValue) { s.Revision = max(s.Revision, r.revision) })
	}
	if err == nil && s.Revision <= 0 {
		return errors.New("the database is empty: nothing was ever written to it")
	}
	return err
}

func lookUp(tx *bbolt.Tx, bucket, key string) []byte {
	if b := tx.Bucket([]byte(bucket)); b != nil {
		return b.Get([]byte(key))
	}
	return nil
}

// view opens the database read-only. bbolt meets a damaged page with a panic or a memory fault.
func view(path string, read func(*bbolt.Tx) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("the database is corrupt: %v", fault)
		}
	}()
	db, err := bbolt.Open(path, 0o400, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return fmt.Errorf("the database does not open: %w", err)
	}
	defer func() { _ = db.Close() }()
	return db.View(read)
}

// keyValue is one revision of a key.
type keyValue struct {
	revision   int64
	key, value []byte
	deleted    bool
}

// walk visits every record, newest first.
func walk(ctx context.Context, path string, visit func(keyValue)) error {
	var position []byte
	for finished := false; !finished; {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		err := view(path, func(tx *bbolt.Tx) error {
			cursor := tx.Bucket([]byte("key")).Cursor()
			k, v := cursor.Last()
			if position != nil {
				cursor.Seek(position)
				k, v = cursor.Prev()
			}
			for read := 0; k != nil && read < walkBatchBytes; k, v = cursor.Prev() {
				r, ok := parseRecord(k, v)
				if !ok || (position != nil && bytes.Compare(k, position) >= 0) {
					return errors.New("the database is corrupt: a record is malformed or out of order")
				}
				visit(r)
				position = append(position[:0], k...)
				read += len(k) + len(v)
			}
			finished = k == nil
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func parseRecord(k, v []byte) (r keyValue, ok bool) {
	if len(k) < revisionKeySize || len(k) > revisionKeySize+1 || k[8] != '_' {
		return r, false
	}
	r = keyValue{revision: int64(binary.BigEndian.Uint64(k)), deleted: len(k) > revisionKeySize}
	if len(v) == 0 { // what a restore files under the revision that it bumps to
		return r, true
	}
	var err error
	r.key, r.value, err = etcd.ParseKeyValue(v)
	return r, err == nil && len(r.key) > 0
}
