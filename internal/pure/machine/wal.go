package machine

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers and the record type of etcd's log format.
const (
	walTypeField    = 1
	walDataField    = 3
	walMemberField  = 1
	walClusterField = 2
	walMetadataType = 1
)

// ParseWAL reads the IDs from the first 64 or more bytes of any segment of etcd's log.
// Anything else gives the zero WAL.
func ParseWAL(head []byte) WAL {
	for len(head) >= 8 {
		length, padding := WALFrame(head)
		head = head[8:]
		if length == 0 || length > uint64(len(head)) {
			break
		}
		if numbers, blobs := WALFields(head[:length]); numbers[walTypeField] == walMetadataType {
			ids, _ := WALFields(blobs[walDataField])
			if ids[walMemberField] == 0 || ids[walClusterField] == 0 {
				break
			}
			return WAL{ClusterID: ids[walClusterField], MemberID: ids[walMemberField]}
		}
		head = head[min(length+padding, uint64(len(head))):]
	}
	return WAL{}
}

// WALFrame reads a frame's header: the record's length is in its low seven bytes, and the padding's in the eighth.
func WALFrame(header []byte) (length, padding uint64) {
	frame := binary.LittleEndian.Uint64(header)
	return frame & (1<<56 - 1), frame >> 56 & 7
}

// WALFields splits a record of the log into its numbers and its strings of bytes. A malformed one has no fields.
func WALFields(message []byte) (map[protowire.Number]uint64, map[protowire.Number][]byte) {
	numbers, blobs := map[protowire.Number]uint64{}, map[protowire.Number][]byte{}
	for len(message) > 0 {
		field, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, nil
		}
		_, _, tagSize := protowire.ConsumeTag(message)
		switch kind {
		case protowire.VarintType:
			numbers[field], _ = protowire.ConsumeVarint(message[tagSize:])
		case protowire.BytesType:
			blobs[field], _ = protowire.ConsumeBytes(message[tagSize:])
		}
		message = message[size:]
	}
	return numbers, blobs
}
