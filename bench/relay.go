package main

import (
	"bytes"
	"log"
	"net"
	"syscall"
	"time"
)

// relayQueue bounds the reads that are on their way in one direction.
const relayQueue = 4096

// reach returns the address at which clients reach a server: its own, or that of a new relay.
func (b *bench) reach(server string) string {
	if b.roundTrip == 0 {
		return server
	}
	b.awaitPort(server)
	addr := b.freeAddr()
	b.start(b.self(), roleFlag, "relay", addr, server, (b.roundTrip / 2).String())
	b.awaitPort(addr)
	return addr
}

// serveRelay takes its own address, the server's, and the delay in each direction.
func serveRelay(args []string) {
	delay, err := time.ParseDuration(args[2])
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", args[0])
	for err == nil {
		var client, server net.Conn
		if client, err = listener.Accept(); err != nil {
			break
		}
		if server, err = net.Dial("tcp", args[1]); err == nil {
			go forward(server, client, delay)
			go forward(client, server, delay)
		}
	}
	log.Fatal(err)
}

// forward writes each read after delay, however many are on their way.
func forward(to, from net.Conn, delay time.Duration) {
	type chunk struct {
		due  time.Time
		data []byte
	}
	queue := make(chan chunk, relayQueue)
	go func() {
		defer close(queue)
		buffer := make([]byte, 256<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			queue <- chunk{time.Now().Add(delay), bytes.Clone(buffer[:n])}
		}
	}()
	defer to.Close()
	for c := range queue {
		// Go's own timers can be a millisecond late on an idle processor.
		for wait := time.Until(c.due); wait > 0; wait = time.Until(c.due) {
			_ = syscall.Nanosleep(new(syscall.NsecToTimespec(int64(wait))), nil) // the loop goes on after a signal
		}
		if _, err := to.Write(c.data); err != nil {
			from.Close() // which ends the queue
		}
	}
}
