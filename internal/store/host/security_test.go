package host_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// newSiteCA returns a function that makes key files, and an ACL file.
func newSiteCA(t *testing.T) (key func(name string, isServer bool) string, acl string) {
	dir := t.TempDir()
	save := func(name string, data []byte) string {
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		return filepath.Join(dir, name)
	}
	authority, err := secure.NewAuthority("site", time.Now(), time.Hour)
	must(t, err)
	key = func(name string, isServer bool) string {
		data, err := authority.Issue(secure.Identity{Name: name, Server: isServer}, time.Now(), time.Hour)
		must(t, err)
		return save(name, data)
	}
	return key, save("acl", []byte("operator admin cluster backup\nworker read,write jobs\n"))
}

func TestALockedClusterObeysItsACL(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		key, acl := newSiteCA(t)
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
		_, err := r.admin.Add(t.Context(), "c")
		must(t, err)
		r.backup()
		r.kill("a")
		r.wantJobs(1)
	})
}

func TestOnlyAServerCanStopAStoreByClaimingAnEpoch(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		key, acl := newSiteCA(t)
		keyed := func(host, acl string) func(*server.Config) {
			return func(c *server.Config) { c.Security = server.SecurityConfig{KeyFile: key(host, true), ACLFile: acl} }
		}
		r.serve("a", keyed("a", acl))
		worker := r.Node("worker", djinn.KeyFile(key("worker", false)))
		r.admin.Client, r.jobs = r.Node("operator", djinn.KeyFile(key("operator", false))).Client, space.Of[Job](worker.Space("jobs"))
		r.write(1)
		status, backup := r.status(), r.backup()

		// A registrar that lacks the ACL lists whatever a member gives it.
		r.serve("lax", keyed("lax", ""), func(c *server.Config) { c.Store.Off = true })
		claimant := r.Node("claimant", djinn.KeyFile(key("claimant", false)), djinn.Locator("lax"))
		for itemType, epoch := range map[string]uint64{memberitem.Type: status.Epoch + 1, memberitem.RetiredType: status.Epoch} {
			claim := memberitem.Member{Name: status.Name, Store: status.ID, Epoch: epoch, ID: uuid.New(), Leader: true}
			item := lookup.Item{ID: claim.ID, Types: []string{itemType}, Name: claim.Name, Attributes: []tuple.Tuple{claim.Attribute()}}
			_, err := claimant.Register(t.Context(), item, lookup.Handler(remote.Methods{
				admin.MethodStatus: remote.Func(func(context.Context, struct{}) (admin.Status, error) {
					return admin.Status{Name: claim.Name, ID: claim.Store, Epoch: claim.Epoch, Available: true}, nil
				}),
			}))
			must(t, err)
		}
		time.Sleep(10 * time.Second)
		if seen, _ := r.servers["a"].Node().Lookup(t.Context(), lookup.Type(memberitem.Type)); len(seen) != 2 || len(r.retiredDirs("a")) > 0 {
			t.Fatalf("a sees %d members, and has retired %v", len(seen), r.retiredDirs("a"))
		}
		must(t, claimant.Close())
		r.wantJobs(1)

		r.stop("a")
		time.Sleep(time.Minute)
		r.serve("b", keyed("b", acl))
		must(t, r.restore(backup, false))
		r.serve("a", keyed("a", acl))
		r.awaitRoles("leader", "spare")
		if _, err := (admin.Store{Client: worker.Client, Name: "default"}).Retire(t.Context(), "a", admin.RetireOptions{Move: true}); !errors.Is(err, remote.ErrDenied) {
			t.Errorf("a move without admin gave %v", err)
		}
		r.retire("a", true)
	})
}
