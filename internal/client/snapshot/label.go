package snapshot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"rke/internal/pure/machine"
)

// A zip ends with this record and then its comment, whose length is the record's last field.
const (
	endRecordMagic = "PK\x05\x06"
	endRecordSize  = 22
)

// Label is the comment of a zip that this lineage saved, and whose keys were seen to fit its data.
// It is the last bytes of the file, so a host can tell without unpacking anything.
func Label(lineage string) string { return "rke" + machine.LineageMark(lineage) + "verified" }

// TailSize is how much of a file's end Describe needs.
const TailSize = endRecordSize

var labelAtEnd = regexp.MustCompile(`rke(_[0-9a-f]{8}_)verified$`)

// Describe tells from a file's name and its last bytes what kind of snapshot it is.
func Describe(file string, tail []byte) machine.SnapshotFile {
	found := machine.SnapshotFile{Name: file}
	if label := labelAtEnd.FindSubmatch(tail); label != nil {
		found.Mark = string(label[1])
	}
	name, isSnapshot := NameOf(file)
	_, _, scheduled := ScheduleOf(name)
	whole := found.Mark != "" || bytes.HasPrefix(tail, []byte(endRecordMagic))
	found.Named = isSnapshot && whole && !scheduled && !strings.HasPrefix(name, safetyPrefix)
	return found
}

// AddLabel labels a zip that Save or Pack wrote.
func AddLabel(path, lineage string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(setComment(file, Label(lineage)), file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("labelling %s: %w", path, err)
	}
	return nil
}

func setComment(file *os.File, comment string) error {
	end, at, err := lastBytes(file, endRecordSize)
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(end, []byte(endRecordMagic)) {
		return errors.New("it is not a zip without a comment")
	}
	binary.LittleEndian.PutUint16(end[endRecordSize-2:], uint16(len(comment)))
	_, err = file.WriteAt(append(end, comment...), at)
	return err
}

func hasLabel(path, lineage string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	label := Label(lineage)
	end, _, err := lastBytes(file, len(label))
	return err == nil && string(end) == label
}

func lastBytes(file *os.File, count int) (end []byte, at int64, err error) {
	if at, err = file.Seek(-int64(count), io.SeekEnd); err != nil {
		return nil, 0, err
	}
	end = make([]byte, count)
	_, err = io.ReadFull(file, end)
	return end, at, err
}
