package machine

// EtcdMember is an entry of etcd's member list. One that has never started has no name.
type EtcdMember struct {
	ID      uint64
	Name    string
	PeerURL string
	Learner bool
}

// EtcdAlarm is a raised alarm. Kind is NOSPACE or CORRUPT.
type EtcdAlarm struct {
	MemberID uint64
	Kind     string
}

// EtcdStatus is what one etcd endpoint says.
type EtcdStatus struct {
	Answers   bool
	Healthy   bool // it served a linearizable read
	Learner   bool
	ClusterID uint64
	MemberID  uint64
	Leader    uint64
	Index     uint64
	Revision  int64
	Size      int64
	SizeInUse int64
	Version   string
	Members   []EtcdMember // only from a healthy voter
	Alarms    []EtcdAlarm
	Problem   string // why it is not healthy
}
