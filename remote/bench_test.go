package remote_test

import (
	"context"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/remote"
)

var benchPayload = strings.Repeat("x", 300)

func listenOnLoopback(b *testing.B) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { listener.Close() })
	return listener
}

func benchRoute(b *testing.B, credentials *secure.Credentials) remote.Route {
	ctx := secure.With(b.Context(), credentials)
	server := remote.NewServer(ctx, remote.ServerConfig{})
	b.Cleanup(func() { server.Close() })
	echo := remote.Func(func(_ context.Context, text string) (string, error) { return text, nil })
	server.Handle("bench", remote.Methods{
		"Echo": echo, "Inline": echo.Inline(),
		"Repeat": remote.StreamFunc(func(_ context.Context, n int, send func(string) error) (err error) {
			for i := 0; i < n && err == nil; i++ {
				err = send(benchPayload)
			}
			return err
		}),
	})
	listener := listenOnLoopback(b)
	server.Serve(listener)
	conn, err := remote.Dial(ctx, listener.Addr().String())
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { conn.Close() })
	b.ReportAllocs()
	b.ResetTimer()
	return conn.Service("bench")
}

func benchEcho(b *testing.B, route remote.Route, method string) {
	if got, err := remote.Call[string](context.Background(), route, method, benchPayload); got != benchPayload {
		b.Errorf("got %d bytes, %v", len(got), err)
	}
}

// BenchmarkBareEcho is the floor: one write and one read on each side, with no multiplexing.
func BenchmarkBareEcho(b *testing.B) {
	listener := listenOnLoopback(b)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) // hidden from splice
		}
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close()
	buffer := []byte(benchPayload)
	loopWithMedian(b, func() {
		if _, err := conn.Write(buffer); err != nil {
			b.Fatal(err)
		}
		if _, err := io.ReadFull(conn, buffer); err != nil {
			b.Fatal(err)
		}
	})
}

func loopWithMedian(b *testing.B, op func()) {
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		op()
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2]), "p50-ns")
}

func BenchmarkCall(b *testing.B) {
	for _, c := range []struct {
		name, method string
		credentials  *secure.Credentials
	}{{"open", "Echo", nil}, {"inline", "Inline", nil}, {"keyed", "Echo", secure.FromKey(secure.NewKey())}} {
		b.Run(c.name, func(b *testing.B) {
			route := benchRoute(b, c.credentials)
			loopWithMedian(b, func() { benchEcho(b, route, c.method) })
		})
	}
}

func BenchmarkCall64Callers(b *testing.B) {
	route := benchRoute(b, nil)
	b.SetParallelism(max(64/runtime.GOMAXPROCS(0), 1))
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			benchEcho(b, route, "Echo")
		}
	})
}

func BenchmarkStream(b *testing.B) {
	for _, err := range remote.Stream[string](b.Context(), benchRoute(b, nil), "Repeat", b.N) {
		if err != nil {
			b.Fatal(err)
		}
	}
}
