//go:build lab

package main

import (
	"strconv"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabFileCrossesRealPacketLossWithNoServer(t *testing.T) {
	l, program := lab.New(t), proc.Build(t, "examples/abp")
	a, b := l.Host("a"), l.Host("b")
	a.Drop("ip saddr " + b.Addr().String() + " udp dport != 5353 numgen random mod 100 < 30")
	b.Drop("ip saddr " + a.Addr().String() + " udp dport != 5353 numgen random mod 100 < 30")

	from, to := original(t, 200*pieceSize)
	// The program adds no faults, so every repeat answers the kernel's.
	sender := a.Start(program, "--channel=firmware", "--send", from, "--loss=0", "--duplicate=0")
	receiver := b.Start(program, "--channel=firmware", "--receive", to, "--loss=0", "--duplicate=0")
	found := sender.Stdout.Await(`^201 messages acknowledged after (\d+) transmissions`)
	if transmissions, _ := strconv.Atoi(found[1]); transmissions < 240 {
		t.Errorf("too few repeats for 30%% loss: %s", found[0])
	}
	if sent, received := sender.Wait(), receiver.Wait(); sent != 0 || received != 0 {
		t.Errorf("statuses %d and %d", sent, received)
	}
	checkCopy(t, from, to)
	t.Log(found[0])
}
