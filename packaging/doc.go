// Package packaging holds the systemd unit and the Debian package's files, and tests each way of installing Djinn.
package packaging
