// Package lab builds real networks for tests: each host is a network namespace,
// and each LAN a bridge in a namespace of the lab's own. Nothing in it can reach
// the machine's network. The namespaces have no names and end with the test's
// process, so any number of labs can run at once.
//
// It needs the build tag "lab", Linux, root, and the Debian packages in
// .ci/packages/lab.txt. Its methods fail the test, so they belong on the test's goroutine.
package lab
