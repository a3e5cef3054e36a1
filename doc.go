// Package djinn lets programs and devices on a LAN find each other and work
// together, with no configuration.
//
// [Join] returns a [Node], which finds the rest of its group by multicast in
// whatever order things start. Through it a program registers services, looks
// them up, watches and calls them, with or without a server. A server adds scale,
// tuple spaces, locks, transactions, mailboxes and the subject bus. It is
// "djinn serve", or package server inside a program.
package djinn
