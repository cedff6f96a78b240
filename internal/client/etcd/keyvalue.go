package etcd

import (
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// ParseKeyValue reads a record of the "key" bucket of etcd's database. The results are copies.
func ParseKeyValue(record []byte) (key, value []byte, err error) {
	var stored mvccpb.KeyValue
	err = proto.Unmarshal(record, &stored)
	return stored.Key, stored.Value, err
}
