package host_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
)

func TestALockedClusterObeysItsACL(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		dir := t.TempDir()
		save := func(name string, data []byte) string {
			must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
			return filepath.Join(dir, name)
		}
		authority, err := secure.NewAuthority("site", time.Now(), time.Hour)
		must(t, err)
		key := func(name string, isServer bool) string {
			data, err := authority.Issue(secure.Identity{Name: name, Server: isServer}, time.Now(), time.Hour)
			must(t, err)
			return save(name, data)
		}
		acl := save("acl", []byte("operator admin cluster backup\nworker read,write jobs\n"))
		for _, host := range []string{"a", "b", "c"} {
			r.serve(host, func(c *server.Config) {
				c.Security, c.Store.Join = server.SecurityConfig{KeyFile: key(host, true), ACLFile: acl}, host == "b"
			})
			time.Sleep(2 * time.Second)
		}
		worker := r.Node("worker", djinn.KeyFile(key("worker", false)))
		r.admin.Client, r.jobs = r.Node("operator", djinn.KeyFile(key("operator", false))).Client, space.Of[Job](worker.Space("jobs"))
		r.awaitRoles("leader", "follower", "spare")
		r.write(1)

		outsider := admin.Store{Client: worker.Client, Name: "default"}
		_, removeErr := outsider.Remove(t.Context(), "b")
		_, backupErr := outsider.Backup(t.Context(), io.Discard)
		_, restoreErr := outsider.Restore(t.Context(), strings.NewReader(""), true)
		_, addErr := outsider.Add(t.Context(), "c")
		for i, err := range []error{removeErr, backupErr, restoreErr, addErr} {
			if !errors.Is(err, remote.ErrDenied) {
				t.Errorf("call %d without admin gave %v", i, err)
			}
		}
		_, err = r.admin.Add(t.Context(), "c")
		must(t, err)
		r.backup()
		r.kill("a")
		r.wantJobs(1)
	})
}
