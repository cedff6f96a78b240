//go:build linux

package harness

import (
	"context"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// Dial connects from the workstation. The address must hold an IP address: a name would be
// looked up on another thread, outside the lab.
func (l *Lab) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if net.ParseIP(host) == nil {
		return nil, &net.AddrError{Err: "the lab dials only IP addresses", Addr: address}
	}
	return inLab(l, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
}

// Listen opens a TCP port of the workstation, for a server that the hosts or rke should reach.
func (l *Lab) Listen(address string) (net.Listener, error) {
	return inLab(l, func() (net.Listener, error) { return net.Listen("tcp4", address) })
}

// Serve serves HTTP on a port of the workstation until the test ends, and returns the address.
func (l *Lab) Serve(t testing.TB, port int, handler http.Handler) string {
	t.Helper()
	address := Workstation + ":" + strconv.Itoa(port)
	listener, err := l.Listen(address)
	NoError(t, err)
	server := &http.Server{Handler: handler}
	t.Cleanup(func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	return address
}

// inLab calls open on a thread in the lab's network namespace. A socket stays where it was made.
func inLab[T any](l *Lab, open func() (T, error)) (socket T, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return socket, err
	}
	defer func() { _ = home.Close() }()
	lab, err := os.Open("/run/netns/" + l.Name)
	if err != nil {
		return socket, err
	}
	defer func() { _ = lab.Close() }()

	if err := unix.Setns(int(lab.Fd()), unix.CLONE_NEWNET); err != nil {
		return socket, os.NewSyscallError("setns", err)
	}
	socket, err = open()
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		panic("a thread is stuck in the lab's network: " + err.Error())
	}
	return socket, err
}
