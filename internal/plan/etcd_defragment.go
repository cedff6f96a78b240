package plan

import (
	"errors"
	"fmt"
)

// DefragmentOrder lists the members' hosts, the leader's last. A member serves nothing while it is
// defragmented, so all must be healthy.
func (e Etcd) DefragmentOrder() ([]*Host, error) {
	if !e.Quorum() {
		return nil, errors.New("etcd has no quorum, so nothing was changed. `rke etcd status` shows why")
	}
	var followers, leader []*Host
	for _, m := range e.Members {
		switch {
		case m.Learner:
		case !m.Healthy || m.Host == nil:
			return nil, fmt.Errorf("etcd on %s is not healthy, and pausing another member could cost the quorum. "+
				"Nothing was changed; repair it with `rke up` first", m.Label())
		case m.Leads:
			leader = append(leader, m.Host)
		default:
			followers = append(followers, m.Host)
		}
	}
	return append(followers, leader...), nil
}
