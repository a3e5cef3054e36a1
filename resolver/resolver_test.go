package resolver_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/resolver"
)

// A web is a registered HTTP server that answers with its machine's name, the Host and the body.
type web struct {
	*lookup.Registration
	server  *http.Server
	crashes *atomic.Int32
}

func startWeb(t *testing.T, s *site.Site, host, serviceType, name string) web {
	ctx := s.Host(host).Context(t.Context())
	listener, err := network.From(ctx).Listen(ctx, ":8080")
	if err != nil {
		t.Fatal(err)
	}
	crashes := new(atomic.Int32)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if string(body) == "crash" {
			crashes.Add(1)
			panic(http.ErrAbortHandler)
		}
		fmt.Fprintf(w, "%s %s %s", host, r.Host, body)
	})}
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	t.Cleanup(func() { server.Close() })
	registration, err := s.Node(host).Register(ctx, lookup.Item{Types: []string{serviceType}, Name: name}, lookup.Port("http", 8080))
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Second)
	return web{registration, server, crashes}
}

func newResolver(t *testing.T, s *site.Site, config resolver.Config) *resolver.Resolver {
	r := resolver.New(s.Node("client").Client, config)
	t.Cleanup(func() { r.Close() })
	return r
}

func post(r *resolver.Resolver, url, body string) (string, error) {
	response, err := (&http.Client{Transport: r}).Post(url, "text/plain", strings.NewReader(body))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}

func expect(t *testing.T, r *resolver.Resolver, url, want string) {
	t.Helper()
	if got, err := post(r, url, "hi"); err != nil || got != want {
		t.Fatalf("%s: %q, %v; want %q", url, got, err, want)
	}
}

func expectError(t *testing.T, r *resolver.Resolver, url string, want error) {
	t.Helper()
	if got, err := post(r, url, "hi"); !errors.Is(err, want) {
		t.Fatalf("%s: %q, %v; want %v", url, got, err, want)
	}
}

func TestNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub")
		startWeb(t, s, "a", "lamp", "Desk")
		startWeb(t, s, "b", "lamp", "floor lamp")
		startWeb(t, s, "c", "_ipp._tcp", "hp")
		base := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
			return network.From(s.Host("client").Context(ctx)).Dial(ctx, addr)
		}}
		r := newResolver(t, s, resolver.Config{Base: base, Hosts: map[string]lookup.Template{"floor": lookup.Where("name=floor lamp")}})

		expect(t, r, "http://desk.lamp.djinn:1/", "a desk.lamp.djinn:1 hi")
		expect(t, r, "http://DESK.lamp.DJINN/", "a DESK.lamp.DJINN hi")
		expectError(t, r, "http://.djinn/", remote.ErrInvalid)
		expectError(t, r, "http://desk..djinn/", remote.ErrInvalid)
		expect(t, r, "http://floor/", "b floor hi")
		expect(t, r, "http://_ipp._tcp.djinn/", "c _ipp._tcp.djinn hi")
		expect(t, r, "http://hp._ipp._tcp.djinn./", "c hp._ipp._tcp.djinn. hi")
		expect(t, r, "http://c:8080/", "c c:8080 hi")
		expectError(t, r, "http://lamp.djinn/", lookup.ErrAmbiguous)
		expectError(t, r, "http://wall.lamp.djinn/", lookup.ErrNoMatch)
		expectError(t, r, "https://desk.lamp.djinn/", lookup.ErrNoMatch)
		r.Close()
		expectError(t, r, "http://floor/", remote.ErrClosed)
	})
}

func TestFollowsAMoveAndOutlastsTheRegistrar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		r := newResolver(t, s, resolver.Config{})
		expectError(t, r, "http://api.djinn/", lookup.ErrNoRegistrar)
		hub := s.Server("hub")
		old := startWeb(t, s, "a", "api", "api")
		expect(t, r, "http://api.djinn/", "a api.djinn hi")

		old.Close() // Its server still answers on the pooled connection.
		startWeb(t, s, "b", "api", "api")
		expect(t, r, "http://api.djinn/", "b api.djinn hi")

		hub.Close()
		time.Sleep(time.Minute)
		expect(t, r, "http://api.djinn/", "b api.djinn hi")
	})
}

func TestAnyTakesTurnsAndFailsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub")
		a := startWeb(t, s, "a", "api", "a")
		b := startWeb(t, s, "b", "api", "b")
		r := newResolver(t, s, resolver.Config{Any: true})
		served := map[string]int{}
		for range 6 {
			got, _ := post(r, "http://api.djinn/", "hi")
			served[got]++
		}
		if served["a api.djinn hi"] != 3 || served["b api.djinn hi"] != 3 {
			t.Errorf("served %v", served)
		}

		a.server.Close()
		synctest.Wait()
		for range 2 {
			expect(t, r, "http://api.djinn/", "b api.djinn hi")
			conn, err := r.DialContext(t.Context(), "tcp", "api.djinn")
			if err != nil || conn.RemoteAddr().String() != s.Host("b").Addr().String()+":8080" {
				t.Fatalf("dialled %v, %v", conn, err)
			}
			conn.Close()
		}
		b.server.Close()
		synctest.Wait()
		expectError(t, r, "http://api.djinn/", remote.ErrUnreachable)
	})
}

func TestARequestThatArrivedIsNotSentToAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub")
		a, b := startWeb(t, s, "a", "api", "a"), startWeb(t, s, "b", "api", "b")
		crashes := func() int32 { return a.crashes.Load() + b.crashes.Load() }
		r := newResolver(t, s, resolver.Config{Any: true})
		if _, err := post(r, "http://api.djinn/", "crash"); err == nil || crashes() != 1 {
			t.Errorf("the request arrived %d times: %v", crashes(), err)
		}
	})
}

func TestNamesThatCameAndWentLeaveRoomForNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub")
		startWeb(t, s, "a", "api", "a")
		r := newResolver(t, s, resolver.Config{})
		expect(t, r, "http://api.djinn/", "a api.djinn hi")
		for i := range 1100 {
			expectError(t, r, fmt.Sprintf("http://gone%d.djinn/", i), lookup.ErrNoMatch)
		}
		expect(t, r, "http://api.djinn/", "a api.djinn hi")
		expect(t, r, "http://a.api.djinn/", "a a.api.djinn hi")
	})
}

func TestNamesResolveWithNoServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		startWeb(t, s, "a", "web", "blue")
		startWeb(t, s, "b", "web", "green")
		r := newResolver(t, s, resolver.Config{})
		expect(t, r, "http://blue.web.djinn/", "a blue.web.djinn hi")
		expect(t, r, "http://green.web.djinn/", "b green.web.djinn hi")
	})
}

func TestResolversDoNotAllStartWithOneMatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub")
		startWeb(t, s, "a", "web", "a")
		startWeb(t, s, "b", "web", "b")
		client, first := s.Node("user").Client, map[string]bool{}
		for range 40 {
			r := resolver.New(client, resolver.Config{Any: true})
			answer, err := post(r, "http://web.djinn/", "")
			if r.Close(); err != nil {
				t.Fatal(err)
			}
			first[answer] = true
		}
		if len(first) != 2 {
			t.Errorf("all got %v", first)
		}
	})
}
