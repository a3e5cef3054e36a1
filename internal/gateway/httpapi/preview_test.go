package httpapi_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func (a answer) previewKeys() (keys []string) {
	a.t.Helper()
	var preview struct{ Rows []struct{ Key string } }
	if err := json.Unmarshal([]byte(a.is(http.StatusOK).body), &preview); err != nil {
		a.t.Fatal(err)
	}
	for _, row := range preview.Rows {
		keys = append(keys, row.Key)
	}
	return keys
}

func TestAPreviewCountsWhatItDoesNotList(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const preview = "GET /v1/spaces/render/preview"
		var jobs []string
		for frame := range 450 {
			jobs = append(jobs, fmt.Sprintf(`{"type":"Job","fields":{"frame":%d,"scene":"Big Hall"}}`, frame))
		}
		r.do("POST /v1/spaces/render/tuples", "["+strings.Join(append(jobs, jobs[437]), ",")+"]").is(http.StatusNoContent)

		before := r.do(preview, "").is(http.StatusOK, `"matches":451,"complete":true`).previewKeys()
		r.do(preview+"?where=frame>=100", "").is(http.StatusOK, `"matches":351,"complete":true`)
		r.do(preview+"?word=big+HALL", "").is(http.StatusOK, `"matches":451,"complete":true`)
		if equals := r.do(preview+"?word=437&word=job", "").previewKeys(); len(equals) != 2 || equals[0] == equals[1] {
			t.Errorf("two equal tuples have the keys %q", equals)
		}

		r.do("POST /v1/spaces/render/claims", "").is(http.StatusOK)
		if after := r.do(preview, "").previewKeys(); len(after) != 200 || after[0] != before[1] {
			t.Errorf("%d rows, of which the first has the key %s and had %s", len(after), after[0], before[1])
		}
		r.do(preview+"?state=claimed", "").is(http.StatusOK, `"frame":0`, `"attempt":1`, `"matches":1,`)
		r.do("PUT /v1/spaces/render/registers/quality", `"high"`).is(http.StatusNoContent)
		r.do(preview+"?state=values&where=value=high", "").is(http.StatusOK, `"key":"=quality"`, `"matches":1,`)
		r.do(preview+"?state=lost", "").is(http.StatusBadRequest, "tuples, claimed")
	})
}

func TestAPreviewOfLargeTuplesIsSmall(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const preview = "GET /v1/spaces/scans/preview"
		pixels := strings.Repeat("é", 500_000)
		for n := range 20 {
			r.do("POST /v1/spaces/scans/tuples", fmt.Sprintf(`{"type":"Scan","fields":{"n":%d,"pixels":"%s"}}`, n, pixels)).is(http.StatusNoContent)
		}
		listed := r.do(preview, "").is(http.StatusOK, `"matches":20,"complete":true`, `"cut":true`, `"n":16,`, "é…")
		if len(listed.body) > 10_000 {
			t.Errorf("the preview has %d bytes", len(listed.body))
		}
		r.do(preview+"?key="+listed.previewKeys()[1], "").is(http.StatusOK, `"n":1,`, pixels)
		r.do(preview+"?word=scan", "").is(http.StatusOK, `"matches":17,"complete":false,"examined":17`)
	})
}

func TestAPreviewOfAMailboxTakesNothing(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		r.do("GET /v1/mailboxes/door/preview", "").is(404, "mailbox.none")
		r.do("PUT /v1/mailboxes/door", "").is(204)
		const ring = `{"type":"Ring","fields":{}}`
		r.do("POST /v1/mailboxes/door/messages", "["+strings.Repeat(ring+",", 199)+ring+"]").is(204)
		r.do("GET /v1/mailboxes/door/preview", "").is(200, `"matches":200,"complete":true`)
		r.do("POST /v1/mailboxes/door/messages", ring).is(204)
		r.do("GET /v1/mailboxes/door/preview", "").is(200, `"matches":200,"complete":false`)
		r.do("GET /v1/mailboxes/door", "").is(200, `"messages":201,"claimed":0`)
	})
}
