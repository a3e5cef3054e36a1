// Package remote calls methods on services in other processes.
//
// A service is a set of named [Methods]. [Call] and [Stream] reach them through
// a [Target]: usually the result of Node.Service, which finds the service in
// lookup and follows it, or else [Conn.Service] on a connection of one's own.
//
// Arguments and results are ordinary Go values. A struct field Level travels as
// "level" unless it is tagged `djinn:"name"`; fields that the receiver lacks are
// skipped, so either side can gain fields first.
//
// One TCP connection carries any number of calls and streams at once. A call
// that may have run is never repeated unless it is marked [Idempotent].
package remote
