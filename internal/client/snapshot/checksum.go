package snapshot

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
)

// A database is a whole number of sectors, which is how etcd itself tells whether a checksum follows.
const sectorSize = 512

// checksummer hashes a stream but for its last bytes, which may prove to be etcd's checksum.
type checksummer struct {
	hash hash.Hash
	tail []byte
	size int64
}

func newChecksummer() *checksummer { return &checksummer{hash: sha256.New()} }

func (c *checksummer) Write(p []byte) (int, error) {
	c.size += int64(len(p))
	c.tail = append(c.tail, p...)
	if excess := len(c.tail) - sha256.Size; excess > 0 {
		c.hash.Write(c.tail[:excess])
		c.tail = append(c.tail[:0], c.tail[excess:]...)
	}
	return len(p), nil
}

// finish returns the database's SHA-256, and whether the stream ended in it.
func (c *checksummer) finish() (sum []byte, hasChecksum bool, err error) {
	switch {
	case c.size < sectorSize:
	case c.size%sectorSize == 0:
		c.hash.Write(c.tail)
		return c.hash.Sum(nil), false, nil
	case c.size%sectorSize == sha256.Size:
		if sum = c.hash.Sum(nil); !bytes.Equal(sum, c.tail) {
			return nil, false, errors.New("the database is corrupt: its SHA-256 does not match")
		}
		return sum, true, nil
	}
	return nil, false, fmt.Errorf("the database is truncated: it ends after %d bytes, inside a page", c.size)
}
