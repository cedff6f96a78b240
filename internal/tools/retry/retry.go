// Package retry waits for conditions.
package retry

import (
	"context"
	"errors"
	"time"
)

type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// Fatal marks an error that waiting cannot cure.
func Fatal(err error) error { return fatal{err} }

// Until calls try, with a pause between calls, until it returns nil or a Fatal error or ctx ends.
// A passed deadline is reported as what try last complained of, since that names the cause.
func Until(ctx context.Context, pause time.Duration, try func() error) error {
	var last error
	for {
		err := try()
		var permanent fatal
		switch {
		case err == nil:
			return nil
		case errors.As(err, &permanent):
			return permanent.error
		case last == nil || ctx.Err() == nil:
			last = err
		}
		select {
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return last
			}
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}
