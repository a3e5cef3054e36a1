package space_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

type Job struct{ Frame int }

type Result struct{ Frame int }

var anything tuple.Template

// onSite runs a test under fake time, on a network in memory.
func onSite(t *testing.T, test func(*testing.T, *site.Site)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, site.New(t)) })
}

// withStore is onSite with a server on the host "hub".
func withStore(t *testing.T, test func(*testing.T, *site.Site)) {
	t.Helper()
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("hub")
		must(t, s.Node("first").Space("warm").Write(t.Context()))
		test(t, s)
	})
}

func named(store string) func(*server.Config) {
	return func(c *server.Config) { c.Store.Name = store }
}

func jobsOn(s *site.Site, host string) *space.Typed[Job] {
	return space.Of[Job](s.Node(host).Space("render"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, kinds ...error) {
	t.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			t.Fatalf("got the error %v, want %v", err, kind)
		}
	}
}

// An outcome is a call's two results.
type outcome[T any] struct {
	value T
	err   error
}

func of[T any](value T, err error) outcome[T] { return outcome[T]{value, err} }

func (o outcome[T]) get(t *testing.T) T {
	t.Helper()
	must(t, o.err)
	return o.value
}

func want[T comparable](t *testing.T, got outcome[T], value T) {
	t.Helper()
	if got.get(t) != value {
		t.Fatalf("got %v, want %v", got.value, value)
	}
}

// blocked starts a call, and checks that it waits.
func blocked[T any](t *testing.T, call func() (T, error)) <-chan outcome[T] {
	t.Helper()
	done := make(chan outcome[T], 1)
	go func() { done <- of(call()) }()
	stillBlocked(t, done)
	return done
}

func stillBlocked[T any](t *testing.T, done <-chan outcome[T]) {
	t.Helper()
	select {
	case got := <-done:
		t.Fatalf("the call returned %v, %v, and should have waited", got.value, got.err)
	case <-time.After(300 * time.Millisecond):
	}
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func wantFrames(t *testing.T, jobs *space.Typed[Job], frames ...int) {
	t.Helper()
	var got []int
	for job, err := range jobs.Contents(t.Context()) {
		must(t, err)
		got = append(got, job.Frame)
	}
	if !slices.Equal(got, frames) {
		t.Fatalf("the space holds frames %v, want %v", got, frames)
	}
}
