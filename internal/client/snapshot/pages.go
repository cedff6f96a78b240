package snapshot

import (
	"encoding/binary"
	"fmt"
	"os"

	"go.etcd.io/bbolt"
)

// The layout of a bbolt page: ID (8 bytes), flags (2), count (2), overflow (4), then its elements.
// A branch's element ends in the ID of a child.
const (
	pageHeaderSize    = 16
	branchElementSize = 16
	branchPage        = 0x01
	leafPage          = 0x02
)

// pageTree checks that a database's pages form trees. bbolt would follow a loop of pages
// until memory ran out, and that cannot be recovered from as its panics can.
type pageTree struct {
	file     *os.File
	pageSize int64
	seen     []bool
}

func checkPages(tx *bbolt.Tx) error {
	file, err := os.Open(tx.DB().Path())
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	pageSize := int64(tx.DB().Info().PageSize)
	if pageSize < sectorSize || tx.Size() < 0 {
		return fmt.Errorf("the database is corrupt: it claims %d bytes in pages of %d", tx.Size(), pageSize)
	}
	tree := pageTree{file, pageSize, make([]bool, tx.Size()/pageSize)}
	if err := tree.check(uint64(tx.Cursor().Bucket().Root())); err != nil {
		return err
	}
	return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
		if bucket == nil || bucket.Root() == 0 { // a small bucket lies inside its parent's page
			return nil
		}
		return tree.check(uint64(bucket.Root()))
	})
}

func (t pageTree) check(root uint64) error {
	for pending := []uint64{root}; len(pending) > 0; {
		id := pending[len(pending)-1]
		children, err := t.children(id)
		if err != nil {
			return fmt.Errorf("the database is corrupt: page %d %w", id, err)
		}
		pending = append(pending[:len(pending)-1], children...)
	}
	return nil
}

// children claims each child as it finds it, so no page is ever pending twice.
func (t pageTree) children(id uint64) ([]uint64, error) {
	var header [pageHeaderSize]byte
	offset := int64(id) * t.pageSize
	if _, err := t.file.ReadAt(header[:], offset); err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	flags, count := binary.LittleEndian.Uint16(header[8:]), int(binary.LittleEndian.Uint16(header[10:]))
	switch {
	case binary.LittleEndian.Uint64(header[:]) == id && flags == leafPage:
		return nil, nil
	case binary.LittleEndian.Uint64(header[:]) != id || flags != branchPage || count == 0:
		return nil, fmt.Errorf("has the damaged header %x", header)
	}
	elements := make([]byte, count*branchElementSize)
	if _, err := t.file.ReadAt(elements, offset+pageHeaderSize); err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	children := make([]uint64, count)
	for i := range children {
		child := binary.LittleEndian.Uint64(elements[i*branchElementSize+8:])
		if child >= uint64(len(t.seen)) || t.seen[child] {
			return nil, fmt.Errorf("points to page %d, which is absent or already in use", child)
		}
		t.seen[child], children[i] = true, child
	}
	return children, nil
}
