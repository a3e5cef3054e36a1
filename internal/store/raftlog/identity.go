package raftlog

import "github.com/google/uuid"

// Describe says whose data is in dir, without opening it.
func Describe(dir string) (store Identity, member uuid.UUID, err error) {
	m, err := readManifest(dir)
	return m.identity(), m.Member, err
}
