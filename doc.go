// Package djinn lets programs and devices on a LAN find each other and work
// together, with no configuration.
//
// [Join] returns a [Node], which finds the group's servers by multicast in
// whatever order things start. Through it a program registers services, looks
// them up, watches and calls them, and uses tuple spaces, locks, transactions,
// mailboxes and the subject bus. A server is "djinn serve", or package server
// inside a program.
package djinn
