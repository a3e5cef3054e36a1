// Package promises checks the tree against each release in proc.Releases: its Go
// API, commands, routes, JSON, wire protocol and stored data. The tests need the
// build tag promises and the git history. Run them with ".ci/run promises".
package promises
