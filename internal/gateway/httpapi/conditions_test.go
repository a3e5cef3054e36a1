package httpapi_test

import (
	"context"
	"strings"
	"testing"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

func TestVersionsAbsenceAndAny(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		for name, attributes := range map[string]string{"new": "fw=1.10.2", "old": "fw=1.8 owner=ana"} {
			tuples, _ := tuple.ParseAttributes(strings.Fields(attributes)...)
			who := remote.Func(func(context.Context, struct{}) (string, error) { return name, nil })
			item := lookup.Item{Types: []string{"scope"}, Name: name, Attributes: tuples}
			if _, err := r.site.Node(name).Register(t.Context(), item, lookup.Handler(remote.Methods{"Who": who})); err != nil {
				t.Fatal(err)
			}
			r.do("GET /v1/services?wait=5s&where=name="+name, "").is(200, name)
			if err := r.site.Node("writer-"+name).Space("s").Write(t.Context(), tuples...); err != nil {
				t.Fatal(err)
			}
		}
		for _, where := range []string{"fw:%3E=v1.9", "!owner%3F"} {
			r.do("POST /v1/call/Who?type=scope&where="+where, "").equals(`"new"`)
			r.do("GET /v1/spaces/s/count?where="+where, "").equals(`{"count":1}`)
		}
		for where, hint := range map[string]string{"fw%3E=1.9": "leaves out 1.10.2; to compare versions, write 'fw:>=v1.9'", "fw:%3E=v1.9": "", "fw%3C1.0": ""} {
			if got := r.do("GET /v1/services?where="+where, "").is(200).header.Get("Djinn-Hint"); !strings.HasSuffix(got, hint) || (got == "") != (hint == "") {
				t.Errorf("%s gives the hint %q", where, got)
			}
		}
		r.do("GET /v1/spaces/s/preview?where=fw%3E=1.9", "").is(200, `"hint":`, "leaves out 1.10.2")
		called := map[string]bool{}
		for range 40 {
			called[r.do("POST /v1/call/Who?type=scope&any", "").is(200).body] = true
		}
		if len(called) != 2 {
			t.Errorf("any called only %v", called)
		}
	})
}
