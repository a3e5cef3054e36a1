//go:build unix

package main

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
)

func TestRouteErrorsNeverRepeatAPassword(t *testing.T) {
	sh := newShell(t)
	for _, url := range []string{
		"nats://ann:hunter2@127.0.0.1:x", "nats://ann:hunter2/x@127.0.0.1", "tls://ann:hunter2%@127.0.0.1",
		"nats://ann:hunter2,x@127.0.0.1", "nat://ann:hunter2@127.0.0.1", "djinn://ann:hunter2@127.0.0.1",
	} {
		p := sh.start("route", "--to", url)
		sh.ended(p, statusUsage, `HOST\[:PORT\]`)
		if said := p.Stderr.String(); strings.Contains(said, "hunter2") {
			t.Errorf("%s: %s", url, said)
		}
	}
}

func TestRouteNeverLogsANATSToken(t *testing.T) {
	sh := newShell(t)
	nats, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer nats.Close()
	go func() {
		conn, err := nats.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, `INFO {"proto":1}`+"\r\n")
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if lines.Text() == "PING" {
				fmt.Fprint(conn, "PONG\r\n")
			}
		}
	}()
	route := sh.start("route", "--to", "nats://hunter2@"+nats.Addr().String())
	route.Stderr.Await(`connected to NATS" server=127.0.0.1:\d+$`)
}
