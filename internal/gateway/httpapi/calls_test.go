package httpapi_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

type level struct{ Level int }

// lamp registers a service with methods. Its channel is closed when the method Glow has stopped.
func (r *rig) lamp(name string) (id string, stopped chan struct{}) {
	stopped = make(chan struct{})
	registration, err := r.site.Node(name).Register(r.t.Context(), lookup.Item{Types: []string{"lamp"}, Name: name}, lookup.Handler(remote.Methods{
		"On":   remote.Func(func(_ context.Context, l level) (level, error) { return l, nil }).Doc("Turns it on."),
		"Off":  remote.Func(func(context.Context, struct{}) (struct{}, error) { return struct{}{}, errors.New("stuck") }),
		"Flip": remote.Func(func(_ context.Context, f float64) (float64, error) { return -f, nil }),
		"Dies": remote.Func(func(context.Context, struct{}) (time.Time, error) { return time.Unix(1<<40, 0), nil }),
		"Warm": remote.Func(func(ctx context.Context, _ struct{}) (string, error) {
			select {
			case <-time.After(time.Minute):
			case <-ctx.Done():
			}
			return "warm", ctx.Err()
		}),
		"Fade": remote.StreamFunc(func(_ context.Context, l level, send func(int) error) error {
			if l.Level < 0 {
				return errors.New("too dark")
			}
			return errors.Join(send(l.Level), send(0))
		}),
		"Glow": remote.StreamFunc(func(ctx context.Context, _ struct{}, send func(int) error) error {
			defer close(stopped)
			err := send(1)
			<-ctx.Done()
			return err
		}),
	}))
	if err != nil {
		r.t.Fatal(err)
	}
	r.do("GET /v1/services?wait=5s&where=name="+name, "").is(200, name)
	return registration.ID().String(), stopped
}

func TestCalls(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		id, _ := r.lamp("desk")
		methods := "/v1/services/" + id + "/methods"
		r.do("GET "+methods, "").is(200, `{"name":"On","arg":"{level: int}","result":"{level: int}","stream":false,"doc":"Turns it on."}`)
		r.do("POST "+methods+"/On", `{"level":80}`).equals(`{"level":80}`)
		r.do("POST "+methods+"/On", `{"levl":80}`).is(400, "levl")
		r.do("POST "+methods+"/Off", "").is(502, "stuck", `"code":"service-failed"`)
		r.do("POST "+methods+"/Flip", `{"$float":"-Inf"}`).equals(`{"$float":"+Inf"}`)
		r.do("POST "+methods+"/Dies", "").is(502, "9999")
		r.do("POST "+methods+"/Dim", "").is(404, `"code":"no-method"`)
		r.do("POST "+methods+"/%2Fmethods", "").is(404, "machinery")
		r.do("POST "+methods+"/Warm", "").is(504)
		r.do("POST "+methods+"/Warm?timeout=2m", "").equals(`"warm"`)
		r.do("POST /v1/services/"+printerID+"/methods/On", "").is(404)
	})
}

func TestCallsByTemplate(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST /v1/call/On", "{}").is(400, "type=")
		r.do("POST /v1/call/On?type=lamp", "{}").is(404, `"code":"no-match"`)
		r.lamp("desk")
		r.do("POST /v1/call/On?type=lamp", `{"level":1}`).equals(`{"level":1}`)
		r.lamp("floor")
		r.do("POST /v1/call/On?type=lamp", `{"level":2}`).is(409, "desk", "floor")
		r.do("POST /v1/call/On?type=lamp&any", `{"level":3}`).equals(`{"level":3}`)
		r.do("POST /v1/call/On?type=lamp&where=name=floor", `{"level":4}`).equals(`{"level":4}`)
	})
}

func TestStreamingCalls(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		_, stopped := r.lamp("desk")
		fade := r.events("POST /v1/call/Fade?type=lamp&stream", `{"level":7}`, "")
		fade.expect("result", "7")
		fade.expect("result", "0")
		fade.expect("end")
		r.events("POST /v1/call/Fade?type=lamp&stream", `{"level":-1}`, "").expect("problem", "too dark")

		glow := r.events("POST /v1/call/Glow?type=lamp&stream", "", "")
		glow.expect("result", "1")
		glow.close()
		synctest.Wait()
		select {
		case <-stopped:
		default:
			t.Error("the method runs on after its caller hung up")
		}
	})
}
