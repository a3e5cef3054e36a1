package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestChangesIgnoreOneFailureAndCatchAHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const script = "xx..x.xxx.hh" // fails, passes, hangs
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		run := 0
		check := Check(func(ctx context.Context) error {
			switch run++; {
			case run > len(script):
				cancel()
			case script[run-1] == 'x':
				return errors.New("refused")
			case script[run-1] == 'h':
				<-ctx.Done()
			}
			return ctx.Err()
		})
		var got []string
		for err := range check.Changes(ctx, time.Second, DefaultTimeout) {
			got = append(got, fmt.Sprint(run, " ", err))
		}
		want := []string{"1 refused", "3 <nil>", "8 refused", "10 <nil>", "12 context deadline exceeded"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestChecksAgainstAServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "/500")
		w.WriteHeader(status)
	}))
	defer server.Close()
	for path, passes := range map[string]bool{"/204": true, "/302": true, "/404": false, "/503": false} {
		check, err := HTTP(server.URL+path, Trust{})
		if err != nil {
			t.Fatal(err)
		}
		if err := check(t.Context()); (err == nil) != passes {
			t.Errorf("%s: %v", path, err)
		}
	}
	tcp := TCP(func() []string { return []string{server.Listener.Addr().String()} })
	if err := tcp(t.Context()); err != nil {
		t.Errorf("an open port fails: %v", err)
	}
	server.Close()
	if tcp(t.Context()) == nil {
		t.Error("a closed port passes")
	}
	if _, err := HTTP("localhost:80/health", Trust{}); err == nil {
		t.Error("a URL with no scheme is accepted")
	}
}
