package httpapi_test

import (
	"testing"

	"github.com/djinn/djinn/lookup"
)

func TestClearingEveryServiceLeavesTheServerWorking(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST "+render+"/tuples", job(1)).is(204)
		own, err := r.site.Node("desk").Lookup(t.Context(), lookup.Template{})
		if err != nil || len(own) < 3 {
			t.Fatalf("the server's items: %v, %v", own, err)
		}
		for _, item := range own {
			r.do("DELETE /v1/services/"+item.ID.String(), "").is(403, item.Types[0])
			r.do("PUT /v1/services/"+item.ID.String(), printer).is(403, item.Types[0])
		}
		r.do("GET /v1/services?type=djinn.store", "").is(200, "default")
	})
}

func TestAnEmptyTypeTakesNothing(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("POST "+render+"/tuples", job(1)).is(204)
		r.do("POST "+render+"/take?type=", "").is(400, "is empty")
		r.do("GET "+render+"/count", "").equals(`{"count":1}`)
	})
}

func TestTheAddressThatADeviceListensAtBecomesItsOwn(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		for _, addr := range []string{"0.0.0.0:80", "[::]:80"} {
			r.do("POST /v1/services", `{"types":["web"],"endpoints":[{"protocol":"http","addr":"`+addr+`"}]}`).
				is(200, `"`+r.site.Host("hub").Addr().String()+`:80"`)
		}
	})
}

func TestAMisshapenItemIsShownARightOne(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		for body, cause := range map[string]string{
			`{"type":"printer"}`:                      `unknown field \"type\"`,
			`{"types":"printer"}`:                     `\"types\" has a JSON string`,
			`{"types":["a"],"attributes":{"ppm":30}}`: `\"attributes\" has a JSON object`,
			`[]`: `does not take a JSON array`,
		} {
			r.do("POST /v1/services", body).is(400, cause, "an item looks like")
		}
	})
}
