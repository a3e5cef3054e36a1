package secure

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"sync"
)

const (
	chunkHeaderSize = 4
	proofSize       = 32
)

// Proving returns conn with [Conn.NewProof] woven into its bytes, so that a protocol
// with no place for proofs outlasts a change of shared keys. Both sides must call it
// at the same point of the stream. After an error, even a timeout, close the result.
// Without shared keys it returns conn.
func Proving(conn net.Conn) net.Conn {
	c, ok := conn.(*Conn)
	if !ok || c.credentials.current.Load().isSite() {
		return conn
	}
	return &provingConn{Conn: c}
}

// A provingConn sends chunks, each after its length. A length of 0 comes before a proof.
type provingConn struct {
	*Conn

	writing sync.Mutex

	reading sync.Mutex
	unread  int // of the current chunk
}

func (c *provingConn) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if len(p) > math.MaxInt32 {
		return 0, io.ErrShortWrite
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	out := make([]byte, 0, 2*chunkHeaderSize+proofSize+len(p))
	if proof := c.NewProof(); proof != nil {
		out = append(binary.BigEndian.AppendUint32(out, 0), proof...)
	}
	out = append(binary.BigEndian.AppendUint32(out, uint32(len(p))), p...)
	if _, err := c.Conn.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *provingConn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	// Lengths and proofs are read past the check of the peer's key, which they may be about to satisfy.
	for unchecked := c.Conn.Conn; c.unread == 0; {
		var header [chunkHeaderSize]byte
		if _, err := io.ReadFull(unchecked, header[:]); err != nil {
			return 0, err
		}
		if c.unread = int(binary.BigEndian.Uint32(header[:]) & math.MaxInt32); c.unread == 0 {
			var proof [proofSize]byte
			if _, err := io.ReadFull(unchecked, proof[:]); err != nil {
				return 0, err
			}
			c.AcceptProof(proof[:])
		}
	}
	n, err := c.Conn.Read(p[:min(len(p), c.unread)])
	c.unread -= n
	return n, err
}
