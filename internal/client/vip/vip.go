// Package vip is the agent that floats the API's address among the control plane hosts.
//
// The hosts elect its holder by ARP alone: the holder announces the address, and the others probe for it as RFC 5227
// does once they stop hearing that. ARP passes wherever the address could work, so the election needs no open port,
// no list of peers and no quorum, and it never takes the address from a machine that answers for it.
package vip

import "net/netip"

// Settings say which address to offer, and with which login to ask the host's API server whether it is ready.
type Settings struct {
	Address                   netip.Addr
	CAFile, CertFile, KeyFile string
}

// YieldSignal asks a running agent to hand the address to another host.
const YieldSignal = "USR1"
