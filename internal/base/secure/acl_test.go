package secure

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
)

const sampleACL = `alice, bob	lookup, call  lamp printer:Status  # people
sensor-*  Publish    sensor.*.temp
alice     subscribe  sensor.>
alice     take       jobs
carol     call       *Lamp *:Get*
root      *          *
`

func TestACLAllowsOnlyWhatItLists(t *testing.T) {
	for form, text := range asSaved(sampleACL) {
		a := must(parseACL(must(readText(tempFile(t, text)))))
		for request, want := range map[string]bool{
			"alice lookup lamp": true, "bob lookup lamp/dimmable": true, "bob call lamp/dimmable:On": true,
			"bob call printer:Status": true, "bob call printer/colour:Status": true,
			"sensor-7 publish sensor.a.temp": true, "alice subscribe sensor.*.temp": true, "alice subscribe sensor.>": true,
			"alice take jobs": true, "root admin backup": true, "eve lookup djinn.store": true,
			"carol call deskLamp:On": true, "carol call safe:GetState": true, "root call safe:Open": true,

			"eve lookup lamp": false, "alice2 lookup lamp": false, "alice register lamp": false, "alice lookup lamppost": false,
			"bob lookup printer": false, "bob call printer:Print": false, "bob call printer:x/Status": false,
			"sensor-7 publish sensor.a.door": false, "sensor-7 publish sensor.temp": false,
			"alice subscribe >": false, "alice subscribe *.a": false, "alice take jobs/secret": false, "alice read jobs": false,
			"root register djinn.store": false, "root register djinn.store/fake": false, "carol call safe:ResetLamp": false,
			"root register djinn.bridge": false,
		} {
			words := strings.Fields(request)
			if got := a.allows(Identity{Name: words[0]}, Action(words[1]), words[2]); got != want {
				t.Errorf("%s: %s: allowed %v", form, request, got)
			}
		}
	}
}

func TestAllowLogsDenialsAndFollowsReloads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		files := Files{Key: tempFile(t, issue(newSite(), Identity{Name: "hub"})), ACL: tempFile(t, "")}
		c := must(Load(files, slog.New(slog.NewTextHandler(&log, nil))))
		as := func(who Identity) context.Context {
			return context.WithValue(t.Context(), callerKey{}, &Caller{Identity: who, credentials: c})
		}
		alice := as(Identity{Name: "alice"})
		if err := errors.Join(Allow(t.Context(), Admin, "x"), Allow(as(Identity{Server: true}), Admin, "x")); err != nil {
			t.Errorf("this process or a server got %v", err)
		}
		if CallerFrom(alice).May(Read, "jobs") || log.Len() > 0 {
			t.Errorf("May allowed, or logged %q", &log)
		}
		for range 150 {
			if err := Allow(alice, Read, "jobs"); !errors.Is(err, fault.ErrDenied) {
				t.Fatalf("got %v", err)
			}
		}
		time.Sleep(time.Second)
		_ = Allow(alice, Read, "jobs")
		if strings.Count(log.String(), "who=alice") != 101 || !strings.Contains(log.String(), "action=read name=jobs earlier_denials_not_logged=50") {
			t.Errorf("the log is:\n%s", &log)
		}
		writeFile(t, files.ACL, "alice read jobs")
		if err := errors.Join(c.Reload(), Allow(alice, Read, "jobs")); err != nil {
			t.Error(err)
		}
	})
}
