//go:build unix

package main

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

func TestCall(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	type level struct{ Level int }
	node := sh.node()
	for _, name := range []string{"desk", "floor"} {
		registration, err := node.Register(t.Context(), lookup.Item{Types: []string{"lamp"}, Name: name}, lookup.Handler(remote.Methods{
			"On":   remote.Func(func(_ context.Context, l level) (level, error) { return l, nil }).Doc("Switch on"),
			"Flip": remote.Func(func(_ context.Context, f float64) (float64, error) { return -f, nil }),
			"Dies": remote.Func(func(context.Context, struct{}) (time.Time, error) { return time.Unix(1<<40, 0), nil }),
			"Name": remote.Func(func(context.Context, struct{}) (string, error) { return name, nil }),
			"Blow": remote.Func(func(context.Context, struct{}) (struct{}, error) { return struct{}{}, errors.New("fuse\x1b[2J") }),
			"Count": remote.StreamFunc(func(ctx context.Context, _ struct{}, send func(int) error) error {
				err := errors.Join(send(1), send(2), send(3))
				<-ctx.Done()
				return err
			}),
		}))
		if err != nil || registration.Wait(t.Context()) != nil {
			t.Fatal(err, registration.Err())
		}
	}

	sh.prints(`(?s)METHOD.*Count +- +stream of int.*On +\{level: int\} +\{level: int\} +Switch on`, "call", "lamp")
	sh.prints(`\{"level":80\}`, "call", "lamp", "On", `{"level":80}`, "--where", "name=desk")
	sh.prints(`"(desk|floor)"`, "call", "lamp", "Name", "--any")
	sh.prints(`\{"\$float":"\+Inf"\}`, "call", "lamp", "Flip", `{"$float":"-Inf"}`, "--any")
	sh.fails(statusFailed, "Dies ran, but", "call", "lamp", "Dies", "--any")
	sh.prints("1\n2", "call", "lamp", "Count", "--any", "--count", "2")
	all := sh.run("call", "lamp", "Name", "--all")
	if !strings.Contains(all, `"name":"desk","result":"desk"}`) || !strings.Contains(all, `"name":"floor","result":"floor"}`) {
		t.Errorf("--all printed\n%s", all)
	}

	stream := sh.start("call", "lamp", "Count", "--any")
	stream.Stdout.Await("^3$")
	if status := stream.Stop(); status != statusDone {
		t.Errorf("an interrupted stream has status %d", status)
	}

	sh.fails(statusUsage, "2 services match.*desk.*floor", "call", "lamp", "On")
	sh.fails(statusUsage, "levl", "call", "lamp", "On", `{"levl":80}`, "--any")
	sh.fails(statusUsage, `no method "on".*On`, "call", "lamp", "on", "--any")
	sh.fails(statusFailed, `fuse\\x1b`, "call", "lamp", "Blow", "--any")
	stats := remote.Func(func(context.Context, struct{}) (counts struct{ ByHour map[int]int }, _ error) { return counts, nil })
	_, err := node.Register(t.Context(), lookup.Item{Types: []string{"fan"}}, lookup.Handler(remote.Methods{"Stats": stats}))
	if err == nil || !strings.Contains(err.Error(), "result of Stats: byHour") {
		t.Errorf("registering a type that cannot travel: %v", err)
	}
	sh.fails(statusNoMatch, "nothing matches", "call", "fan", "On")
	sh.run("register", "printer", "--port", "631", "--detach")
	sh.fails(statusUsage, "offers no methods", "call", "printer", "Print")
}

// answerPlainly is a server written from the wire page, which gives each call one
// result: true for On, its credit for Credit, or else nil.
// Only Credit is in its list of methods.
func answerPlainly(socket net.Conn) {
	defer socket.Close()
	for {
		var size uint32
		var frame []any
		if binary.Read(socket, binary.BigEndian, &size) != nil {
			return
		}
		payload := make([]byte, size)
		if _, err := io.ReadFull(socket, payload); err != nil || msgpack.Unmarshal(payload, &frame) != nil {
			return
		}
		if frame[0] == int8(1) { // A call. Hellos and heartbeats go back as they came.
			results := map[any]any{"/methods": []any{map[string]any{"name": "Credit"}}, "Credit": frame[5], "On": true}
			payload, _ = msgpack.Marshal([]any{2, frame[1], results[frame[3]]})
		}
		if _, err := socket.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)); err != nil {
			return
		}
	}
}

func TestCallPrintsTheResultOfAServerInAnotherLanguage(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	defer listener.Close()
	serving.Go(func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			serving.Go(func() { answerPlainly(socket) })
		}
	})
	item := lookup.Item{Types: []string{"lamp"}, Endpoints: []lookup.Endpoint{{Protocol: lookup.ProtocolDjinn, Addr: listener.Addr().String()}}}
	registration, err := sh.node().Register(t.Context(), item)
	if err != nil || registration.Wait(t.Context()) != nil {
		t.Fatal(err)
	}
	for method, want := range map[string]string{"Credit": "0", "On": "true", "Off": "null"} {
		sh.prints(want, "call", "lamp", method)
	}
}
