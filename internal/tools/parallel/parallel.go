// Package parallel does one thing for many items at once.
package parallel

import "golang.org/x/sync/errgroup"

// Each calls do for all items, at most limit at a time, and returns each one's result.
func Each[T, R any](limit int, items []T, do func(T) R) []R {
	results := make([]R, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			results[i] = do(item)
			return nil
		})
	}
	_ = group.Wait() // none fails
	return results
}

// All is Each with no limit.
func All[T, R any](items []T, do func(T) R) []R { return Each(-1, items, do) }

// Do is Each with no result.
func Do[T any](limit int, items []T, do func(T)) {
	Each(limit, items, func(item T) struct{} {
		do(item)
		return struct{}{}
	})
}
