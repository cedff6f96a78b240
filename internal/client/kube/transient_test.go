package kube

import (
	"context"
	"errors"
	"testing"
)

func TestRetryTransientRepeatsOnlyAfterAHiccupOfEtcd(t *testing.T) {
	for message, wantCalls := range map[string]int{
		"rpc error: code = Unavailable desc = keepalive ping failed to receive ACK within timeout": 2,
		"etcdserver: rpc not supported for learner":                                                2,
		"etcdserver: mvcc: database space exceeded":                                                1,
		`Internal error occurred: failed calling webhook "hook"`:                                   1,
	} {
		calls := 0
		err := RetryTransient(t.Context(), func(context.Context) error {
			if calls++; calls == 1 {
				return errors.New(message)
			}
			return nil
		})
		if calls != wantCalls || (err == nil) != (wantCalls == 2) {
			t.Errorf("after %q: %d call(s) and %v, want %d", message, calls, err, wantCalls)
		}
	}
}
