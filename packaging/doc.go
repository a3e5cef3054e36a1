// Package packaging holds the systemd unit, and tests each way of installing Djinn.
package packaging
