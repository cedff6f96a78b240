package etcd

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"rke/internal/pure/machine"
)

// A log segment is a row of frames: a length whose top byte counts the padding, and a record.
// A record has a type, the CRC of all data so far, and data.
const (
	frameHeaderSize = 8
	maxRecordSize   = 64 << 20

	entryRecord = 2
	stateRecord = 3
	crcRecord   = 4
)

// CommitLog copies the last segment of a member's log and marks its every entry as committed, as an
// election won by that member would. A member stores an entry before the write is acknowledged, but notes
// the commit only later, and --force-new-cluster drops what lacks that note.
//
// It reports false if out is of no use: nothing had to change, or the segment is damaged, which is for
// etcd to judge.
func CommitLog(segment io.Reader, out io.Writer) (changed bool, err error) {
	in, table := bufio.NewReader(segment), crc32.MakeTable(crc32.Castagnoli)
	var crc uint32
	var term, vote, commit, lastIndex uint64
	for {
		frame, record, err := readFrame(in)
		if errors.Is(err, io.EOF) {
			break
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		head, blobs := machine.WALFields(record)
		kind, sum, data := head[1], uint32(head[2]), blobs[3]
		if kind != crcRecord && sum != crc32.Update(crc, table, data) {
			return false, nil
		}
		crc = sum
		switch numbers, _ := machine.WALFields(data); kind {
		case entryRecord:
			term, lastIndex = max(term, numbers[2]), numbers[3]
		case stateRecord:
			term, vote, commit = max(term, numbers[1]), numbers[2], numbers[3]
		}
		if _, err := out.Write(frame); err != nil {
			return false, err
		}
	}
	if lastIndex <= commit {
		return false, nil
	}
	state := appendNumbers(nil, term, vote, lastIndex)
	_, err = out.Write(frameOf(stateRecord, crc32.Update(crc, table, state), state))
	return err == nil, err
}

// readFrame gives io.EOF also at the zeros with which a segment is filled in advance.
func readFrame(in io.Reader) (frame, record []byte, err error) {
	frame = make([]byte, frameHeaderSize)
	if _, err := io.ReadFull(in, frame); err != nil {
		return nil, nil, err
	}
	size, padding := machine.WALFrame(frame)
	switch {
	case size == 0:
		return nil, nil, io.EOF
	case size > maxRecordSize:
		return nil, nil, io.ErrUnexpectedEOF
	}
	frame = append(frame, make([]byte, size+padding)...)
	if _, err = io.ReadFull(in, frame[frameHeaderSize:]); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return frame, frame[frameHeaderSize:][:size], err
}

func frameOf(kind uint64, crc uint32, data []byte) []byte {
	record := protowire.AppendBytes(protowire.AppendTag(appendNumbers(nil, kind, uint64(crc)), 3, protowire.BytesType), data)
	header, padding := uint64(len(record)), -len(record)&7
	if padding > 0 {
		header |= uint64(0x80|padding) << 56
	}
	return append(append(binary.LittleEndian.AppendUint64(nil, header), record...), make([]byte, padding)...)
}

// appendNumbers writes fields 1, 2 and so on.
func appendNumbers(message []byte, numbers ...uint64) []byte {
	for i, number := range numbers {
		message = protowire.AppendVarint(protowire.AppendTag(message, protowire.Number(i+1), protowire.VarintType), number)
	}
	return message
}
