//go:build !linux

package vip

import (
	"context"
	"errors"
)

// Run fails: hosts run Linux.
func Run(context.Context, Settings, func(format string, args ...any)) error {
	return errors.ErrUnsupported
}
