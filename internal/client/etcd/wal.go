package etcd

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"rke/internal/pure/machine"
)

// A WAL segment is a sequence of frames: a header, a record and padding. etcd's own package for that is not
// imported, because it brings in the server's logging and metrics.
const (
	frameHeaderSize = 8 // the record's length is in the low seven bytes, and the padding's in the eighth
	maxRecordSize   = 64 << 20
)

// The types of record.
const (
	metadataRecord int64 = iota + 1
	entryRecord
	stateRecord
	crcRecord
)

var errDamagedWAL = errors.New("the log is damaged")

// ParseWAL reads the IDs from the first 64 or more bytes of any segment. Anything else gives the zero WAL.
func ParseWAL(head []byte) machine.WAL {
	for in := bytes.NewReader(head); ; {
		_, record, _ := readFrame(in) // the head may end in the padding of the record that matters
		if record == nil {
			return machine.WAL{}
		}
		if record.GetType() != metadataRecord {
			continue
		}
		var ids pb.Metadata
		if proto.Unmarshal(record.Data, &ids) != nil || ids.GetClusterID() == 0 || ids.GetNodeID() == 0 {
			return machine.WAL{}
		}
		return machine.WAL{ClusterID: ids.GetClusterID(), MemberID: ids.GetNodeID()}
	}
}

// EncodeWAL is the inverse of ParseWAL, for a simulated host.
func EncodeWAL(ids machine.WAL) ([]byte, error) {
	return encodeFrame(metadataRecord, 0, &pb.Metadata{NodeID: &ids.MemberID, ClusterID: &ids.ClusterID})
}

// CommitWAL copies the last segment of a member's log and marks its every entry as committed, as an
// election won by that member would. A member stores an entry before the write is acknowledged, but notes
// the commit only later, and --force-new-cluster drops what lacks that note.
//
// It reports false if out is of no use: nothing had to change, or the segment is damaged, which is for
// etcd to judge.
func CommitWAL(segment io.Reader, out io.Writer) (changed bool, err error) {
	var end walPosition
	switch err := end.copySegment(bufio.NewReader(segment), out); {
	case errors.Is(err, errDamagedWAL):
		return false, nil
	case err != nil || end.lastIndex <= end.commit:
		return false, err
	}
	state := &raftpb.HardState{Term: &end.term, Vote: &end.vote, Commit: &end.lastIndex}
	frame, err := encodeFrame(stateRecord, end.crc, state)
	if err == nil {
		_, err = out.Write(frame)
	}
	return err == nil, err
}

// walPosition is what the records read so far add up to.
type walPosition struct {
	crc                           uint32
	term, vote, commit, lastIndex uint64
}

func (p *walPosition) copySegment(in io.Reader, out io.Writer) error {
	for {
		frame, record, err := readFrame(in)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if p.advance(record) != nil {
			return errDamagedWAL
		}
		if _, err := out.Write(frame); err != nil {
			return err
		}
	}
}

func (p *walPosition) advance(record *walpb.Record) (err error) {
	if record.GetType() != crcRecord {
		if err := record.Validate(updateCRC(p.crc, record.Data)); err != nil {
			return err
		}
	}
	p.crc = record.GetCrc()
	switch record.GetType() {
	case entryRecord:
		var entry raftpb.Entry
		err = proto.Unmarshal(record.Data, &entry)
		p.term, p.lastIndex = max(p.term, entry.GetTerm()), entry.GetIndex()
	case stateRecord:
		var state raftpb.HardState
		err = proto.Unmarshal(record.Data, &state)
		p.term, p.vote, p.commit = max(p.term, state.GetTerm()), state.GetVote(), state.GetCommit()
	}
	return err
}

func updateCRC(crc uint32, data []byte) uint32 {
	return crc32.Update(crc, crc32.MakeTable(crc32.Castagnoli), data)
}

// readFrame gives io.EOF also at the zeros with which a segment is preallocated.
// If only the padding is cut off, it gives the record with the error.
func readFrame(in io.Reader) (frame []byte, record *walpb.Record, err error) {
	frame = make([]byte, frameHeaderSize)
	if _, err := io.ReadFull(in, frame); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, nil, errDamagedWAL
	} else if err != nil {
		return nil, nil, err
	}
	header := binary.LittleEndian.Uint64(frame)
	size, padding := header&(1<<56-1), header>>56&7
	switch {
	case size == 0:
		return nil, nil, io.EOF
	case size > maxRecordSize:
		return nil, nil, errDamagedWAL
	}
	frame = append(frame, make([]byte, size+padding)...)
	body := frame[frameHeaderSize:]
	n, err := io.ReadFull(in, body)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errDamagedWAL
	}
	if uint64(n) < size {
		return nil, nil, err
	}
	record = new(walpb.Record)
	if proto.Unmarshal(body[:size], record) != nil {
		return nil, nil, errDamagedWAL
	}
	return frame, record, err
}

// encodeFrame continues from crc, which covers the data of all earlier records.
func encodeFrame(recordType int64, crc uint32, message proto.Message) ([]byte, error) {
	data, err := proto.Marshal(message)
	if err != nil {
		return nil, err
	}
	record, err := proto.Marshal(&walpb.Record{Type: &recordType, Crc: new(updateCRC(crc, data)), Data: data})
	if err != nil {
		return nil, err
	}
	header, padding := uint64(len(record)), -len(record)&7
	if padding > 0 {
		header |= uint64(0x80|padding) << 56
	}
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, header), record, make([]byte, padding)), nil
}
