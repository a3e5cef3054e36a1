// Package handover names the protocols that can take over a whole connection to
// a remote.Server, once TLS and the hello are done. Being internal, it keeps
// that ability inside this module.
package handover

// A Protocol is what a connection speaks after its hello, in place of calls.
type Protocol struct{ name string }

var (
	// Raft carries a store's replication.
	Raft = Protocol{"raft"}
	// Direct carries a private stream between two parties.
	Direct = Protocol{"direct"}
)

// String is the protocol's name in the hello.
func (p Protocol) String() string { return p.name }
