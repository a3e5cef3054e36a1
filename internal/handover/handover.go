// Package handover names the protocols that can take over a whole connection to
// a remote.Server, once TLS and the hello are done. Being internal, it keeps
// that ability inside this module.
package handover

// A Protocol is what a connection speaks after its hello, in place of calls.
type Protocol struct{ name string }

// Raft carries a store's replication.
var Raft = Protocol{"raft"}

// String is the protocol's name in the hello.
func (p Protocol) String() string { return p.name }
