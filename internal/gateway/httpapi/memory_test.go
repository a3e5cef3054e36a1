package httpapi_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/server"
)

func leastMemory(config *server.Config) { config.MaxMemory = 128 << 20 }

func bulkyJob(frame, size int) string {
	return fmt.Sprintf(`{"type":"Job","fields":{"frame":%d,"pad":%q}}`, frame, strings.Repeat("x", size))
}

func TestWatchersThatHungUpCostALiveOneNothing(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		var first *eventReader
		for i := 30; i > 0; i-- {
			first = r.events(fmt.Sprintf("GET %s/watch?where=frame>-%d", render, i), "", "")
			first.close()
		}
		live := r.events("GET "+render+"/watch", "", "")
		const burst = 20 // 30 copies would overflow an outbox
		for round := range 5 {
			var tuples []string
			for i := range burst {
				tuples = append(tuples, bulkyJob(round*burst+i, 100_000))
			}
			r.do("POST "+render+"/tuples", "["+strings.Join(tuples, ",")+"]").is(204)
			for i := range burst {
				live.expect("written", fmt.Sprintf(`"frame":%d,`, round*burst+i))
			}
		}
	}, leastMemory)
}

func TestWatchesOfOneQueryShareACache(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		const line = "GET /v1/watch?type=lamp"
		r.events(line, "", "").expect("synced")
		r.do("GET /metrics", "") // The first starts watches of its own.
		synctest.Wait()
		before := r.do("GET /metrics", "").body
		_, watches, _ := strings.Cut(before, "\ndjinn_lookup_watches ")
		watches, _, _ = strings.Cut(watches, "\n")
		var last *eventReader
		for range 10 {
			last = r.events(line, "", "")
			last.expect("synced")
		}
		r.do("GET /metrics", "").is(200, "\ndjinn_lookup_watches "+watches+"\n")
		r.register("lamp", "new", "")
		last.expect("added", `"new"`)
	})
}

func TestLargeBodiesShareALimitThatSparesSmallOnes(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		body, upload := io.Pipe()
		request, _ := http.NewRequestWithContext(t.Context(), "POST", r.base+render+"/tuples", body)
		go func(request *http.Request) {
			if response, err := r.transport.RoundTrip(request); err == nil {
				response.Body.Close()
			}
		}(request)
		if _, err := io.WriteString(upload, strings.Repeat(" ", 3900<<10)); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		refused := strings.NewReader(bulkyJob(1, 4_000_000))
		request, _ = http.NewRequestWithContext(t.Context(), "POST", r.base+render+"/tuples", refused)
		response, err := r.transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if synctest.Wait(); refused.Len() > 0 {
			t.Errorf("%d bytes were never taken, so a client that sends before it reads would not learn why", refused.Len())
		}
		r.do("POST "+render+"/tuples", bulkyJob(1, 400_000)).is(422, "HTTP body memory")
		r.do("POST "+render+"/tuples", bulkyJob(1, 1000)).is(204)
		upload.Close()
		synctest.Wait()
		r.do("POST "+render+"/tuples", bulkyJob(1, 400_000)).is(204)
	}, leastMemory)
}

func TestARefusedBodyHoldsNothingWhileTheRestArrives(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		for _, size := range []int{2000 << 10, 3000 << 10} { // There is no room for the second.
			body, upload := io.Pipe()
			defer upload.Close()
			request, _ := http.NewRequestWithContext(t.Context(), "POST", r.base+render+"/tuples", body)
			go func() {
				if response, err := r.transport.RoundTrip(request); err == nil {
					response.Body.Close()
				}
			}()
			if _, err := io.WriteString(upload, strings.Repeat(" ", size)); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		r.do("POST "+render+"/tuples", bulkyJob(1, 3_000_000)).is(422, "HTTP body memory")
		r.do("POST "+render+"/tuples", bulkyJob(1, 1_000_000)).is(204)
	}, leastMemory)
}

func TestAPolledCallsBodyCountsUntilTheCallEnds(t *testing.T) {
	testRig(t, func(t *testing.T, r *rig) {
		id, _ := r.lamp("desk")
		body := "{" + strings.Repeat(" ", 3900<<10) + "}"
		r.do("POST /v1/services/"+id+"/methods/Warm?timeout=2m", body, "Prefer", "wait=0", "Accept", "text/event-stream").is(200)
		r.do("POST "+render+"/tuples", bulkyJob(1, 400_000)).is(422, "HTTP body memory")
		time.Sleep(2 * time.Minute)
		r.do("POST "+render+"/tuples", bulkyJob(1, 400_000)).is(204)
	}, leastMemory)
}
