package host_test

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
)

func (r *rig) backup() []byte {
	r.t.Helper()
	var backup bytes.Buffer
	_, err := r.admin.Backup(r.t.Context(), &backup)
	must(r.t, err)
	return backup.Bytes()
}

func (r *rig) restore(backup []byte, force bool) error {
	_, err := r.admin.Restore(r.t.Context(), bytes.NewReader(backup), force)
	return err
}

func TestRestoreStartsAnEpochInWhichTokensStillRise(t *testing.T) {
	for name, change := range map[string]func(*server.Config){"on disk": func(*server.Config) {}, "in memory": inMemory} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				r.serve("a", change)
				r.write(1, 2)
				held, err := r.node.Lock(t.Context(), "held")
				must(t, err)
				before, backup := r.status(), r.backup()
				r.write(3)
				token := r.token()
				r.Host("a").StepClock(-24 * time.Hour)

				wantError(t, r.restore(backup, false), "--force")
				r.wantJobs(1, 2, 3)
				must(t, r.restore(backup, true))
				r.wantJobs(1, 2)
				if after := r.status(); after.ID != before.ID || after.Epoch <= before.Epoch {
					t.Errorf("a restore made %+v of %+v", after, before)
				}
				if next := r.token(); next <= token {
					t.Errorf("token %d followed %d", next, token)
				}
				if time.Sleep(10 * time.Second); held.Err() == nil {
					t.Error("a lock outlived its epoch")
				}
			})
		})
	}
}

func TestRestoreOnANewMachine(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serve("old")
		r.write(1)
		large := space.NewRegister[string](r.node.Space("large"), "text")
		must(t, large.Set(t.Context(), strings.Repeat("x", 900_000)))
		backup := r.backup()
		must(t, r.servers["old"].Close())
		r.serve("new")

		flipped := bytes.Clone(backup)
		flipped[len(flipped)/2]++
		newer := bytes.Clone(backup)
		newer[len("djinn store\n")+3]++
		wantError(t, r.restore(nil, false), "not a backup")
		wantError(t, r.restore([]byte(`{"type":"Job"}`), false), "not a backup")
		wantError(t, r.restore(backup[:len(backup)-1], false), "cut short")
		wantError(t, r.restore(flipped, false), "damaged")
		wantError(t, r.restore(newer, false), "newer Djinn")

		must(t, r.restore(backup, false))
		must(t, r.servers["new"].Close())
		r.serve("new")
		r.write(2) // by the client that was using the old machine
		r.wantJobs(1, 2)
		if text, _, err := large.Get(t.Context()); err != nil || len(text) != 900_000 {
			t.Errorf("the register has %d bytes, %v", len(text), err)
		}
	})
}

func TestACrashBetweenTheRenamesOfARestoreIsMadeGood(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serve("a")
		r.write(1)
		must(t, r.servers["a"].Close())
		dir := r.storeDir("a")
		must(t, os.Rename(dir, dir+".next"))
		r.serve("a")
		r.wantJobs(1)
	})
}
