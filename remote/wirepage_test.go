package remote_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/remote"
)

// A pagePeer is one end of a connection that has only the examples of the wire page to go by.
type pagePeer struct {
	*rig
	socket   net.Conn
	examples map[string][]byte // by the name before the colon
}

func (r *rig) pagePeer(socket net.Conn) pagePeer {
	page, err := os.ReadFile("../docs/internals/wire.md")
	r.ok(err)
	p := pagePeer{r, socket, map[string][]byte{}}
	for _, row := range regexp.MustCompile("(?m)^\\| ([^:|]+)(?::.*)? \\| `(0000[0-9a-f ]+)` \\|$").FindAllStringSubmatch(string(page), -1) {
		p.examples[row[1]], err = hex.DecodeString(strings.ReplaceAll(row[2], " ", ""))
		r.ok(err)
	}
	return p
}

func (p pagePeer) write(frame []byte) {
	p.Helper()
	_, err := p.socket.Write(frame)
	p.ok(err)
}

func (p pagePeer) send(name string) {
	p.Helper()
	if p.examples[name] == nil {
		p.Fatalf("the page has no example %q", name)
	}
	p.write(p.examples[name])
}

func (p pagePeer) expect(name string) {
	p.Helper()
	var size uint32
	p.ok(binary.Read(p.socket, binary.BigEndian, &size))
	payload := make([]byte, size)
	_, err := io.ReadFull(p.socket, payload)
	p.ok(err)
	if got := framed(string(payload)); !bytes.Equal(got, p.examples[name]) {
		p.Fatalf("%s is %x, but the page says %x", name, got, p.examples[name])
	}
}

type brightness struct{ Level int }

var errHot = remote.NewError("lamp.hot", "too hot")

func TestServerAnswersAsThePageSays(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		r.server.Handle("lamp", remote.Methods{
			"On":   remote.Func(func(_ context.Context, b brightness) (bool, error) { return b.Level == 80, nil }),
			"Off":  remote.Func(func(context.Context, none) (none, error) { return none{}, errHot }),
			"Heat": remote.StreamFunc(func(_ context.Context, _ none, send func(int) error) error { return send(21) }),
		})
		r.server.Handle("fan", remote.Methods{"On": remote.Func(func(context.Context, int) (none, error) { return none{}, nil })})
		caller := r.pagePeer(r.raw())
		for _, exchange := range [][]string{
			{"hello", "hello"}, {"call 1", "result of 1"}, {"call 1", "result of 1"}, {"call 2", "error of 2"},
			{"call 3", "element of 3", "end of 3"}, {"credit for 3"}, {"cancel 3"}, {"heartbeat"},
			{"ping 4", "result of 4"}, {"call 5", "result of 5", "heartbeat"},
		} {
			caller.send(exchange[0])
			for _, answer := range exchange[1:] {
				caller.expect(answer)
			}
		}
	})
}

// callPageServer runs client against a server that script plays, once both have said hello.
func (r *rig) callPageServer(client func(*remote.Conn), script func(server pagePeer)) {
	ctx := r.net.Host("page").Context(r.Context())
	listener, err := network.From(ctx).Listen(ctx, ":7000")
	r.ok(err)
	defer listener.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		conn, err := remote.Dial(r.ctx, "page:7000")
		if err != nil {
			r.Error(err)
			return
		}
		defer conn.Close()
		client(conn)
	}()
	socket, err := listener.Accept()
	r.ok(err)
	defer socket.Close()
	server := r.pagePeer(socket)
	server.expect("hello")
	server.send("hello")
	script(server)
	<-done
}

func TestClientCallsAsThePageSays(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		r.callPageServer(func(conn *remote.Conn) {
			lamp := conn.Service("lamp")
			ctx, cancel := context.WithTimeout(r.ctx, 2*time.Second)
			defer cancel()
			on, onErr := remote.Call[bool](ctx, lamp, "On", brightness{80})
			_, offErr := remote.Call[none](r.ctx, lamp, "Off", nil, remote.Strict)
			var last any
			for last = range remote.Stream[any](r.ctx, lamp, "Heat", nil) {
				if last == int64(21) {
					break
				}
			}
			pingErr := conn.Ping(r.ctx)
			methods, listErr := remote.ListMethods(r.ctx, conn.Service("fan"))
			if err := errors.Join(onErr, pingErr, listErr); err != nil || !on || !errors.Is(offErr, errHot) || last != int64(21) ||
				len(methods) != 1 || methods[0] != (remote.MethodInfo{Name: "On", Arg: "int"}) {
				r.Errorf("got %v, %v, %.20v, %v, %v", on, offErr, last, methods, err)
			}
		}, func(server pagePeer) {
			server.expect("call 1")
			server.send("result of 1")
			server.expect("call 2")
			server.send("error of 2")
			server.expect("call 3")
			server.write(frameOf(4, 3, make([]byte, 128<<10-8))) // 128 KiB with its headers, but not its length
			server.expect("credit for 3")
			server.send("element of 3")
			server.expect("cancel 3")
			server.send("end of 3")
			server.expect("ping 4")
			server.send("result of 4")
			server.expect("call 5")
			server.send("result of 5")
		})
	})
}

func TestStreamYieldsAResultThatIgnoresItsCredit(t *testing.T) {
	run(t, setup{}, func(r *rig) {
		var got []any
		r.callPageServer(func(conn *remote.Conn) {
			for value, err := range remote.Stream[bool](r.ctx, conn.Service("lamp"), "On", nil) {
				got = append(got, value, err)
			}
		}, func(server pagePeer) {
			_, err := server.socket.Read(make([]byte, 100))
			r.ok(err)
			server.send("result of 1")
		})
		if len(got) != 2 || got[0] != true || got[1] != nil {
			r.Errorf("yielded %v", got)
		}
	})
}
