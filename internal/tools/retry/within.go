package retry

import (
	"context"
	"fmt"
	"time"
)

// Within bounds a piece of work, and makes the bound the cause of its context's end.
func Within(timeout time.Duration, do func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		cause := fmt.Errorf("it did not finish within %s: %w", timeout, context.DeadlineExceeded)
		ctx, cancel := context.WithTimeoutCause(ctx, timeout, cause)
		defer cancel()
		return do(ctx)
	}
}
