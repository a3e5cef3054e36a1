//go:build unix

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestClusterCommands(t *testing.T) {
	sh := newShell(t)
	first := sh.serve()
	second := sh.with("DJINN_STATE="+sh.path("second")).start("serve", "--join")
	joined := second.Stderr.Await(`joined the store.* member=(\S+)`)[1]
	sh.prints(`store default, ID \S+, epoch \d+, version 2
HOST +ADDRESS +ROLE +STATE +ID +VERSION
\S+ +127\.0\.0\.1:\d+ +leader +ok +\S+ +2
\S+ +127\.0\.0\.1:\d+ +follower +ok +`+joined+" +2", "cluster", "status")
	sh.fails(statusNoMatch, `no server is called "nobody"`, "cluster", "add", "nobody")
	sh.fails(statusUsage, "name is empty", "cluster", "remove", "")
	sh.fails(statusUsage, "needs no recovery", "cluster", "recover", joined)

	first.Kill()
	impatient := sh.with("DJINN_TIMEOUT=2s")
	sh.ended(impatient.start("cluster", "status"), statusUnreachable, "no leader.*cluster recover")
	impatient.prints(`recovered store default, .*`, "cluster", "recover", joined[:8])

	sh.start("serve").Stderr.Await("stopped here for good")
	var spare admin.Member
	proc.Eventually(t, "a spare", func() bool {
		var status admin.Status
		if err := json.Unmarshal([]byte(sh.run("cluster", "status", "--json")), &status); err != nil {
			t.Fatal(err)
		}
		spare = status.Members[len(status.Members)-1]
		return spare.Role == admin.Spare
	})
	sh.ended(sh.start("cluster", "add", spare.Addr), statusDone, "add a third")
	sh.prints(`removed member .*`, "cluster", "remove", spare.Addr)
}

func TestBackupAndRestoreCommands(t *testing.T) {
	sh := newShell(t)
	sh.write("store.djinn", "an older backup")
	sh.with("DJINN_TIMEOUT=50ms").fails(statusUnreachable, "registrar", "backup", "store.djinn")
	if kept, _ := os.ReadFile(sh.path("store.djinn")); string(kept) != "an older backup" {
		t.Errorf("a failed backup left %q", kept)
	}
	server := sh.serve()
	sh.fails(statusUsage, "store.djinn: it is not a backup", "restore", "store.djinn")
	sh.fails(statusUsage, "no such file", "restore", "missing")
	sh.fails(statusUsage, "cannot write missing/file", "backup", "missing/file")
	sh.prints("saved store default to store.djinn", "backup", "store.djinn")
	sh.prints("restored store default, .*", "restore", "store.djinn")
	sh.fails(statusUsage, "--force", "restore", "store.djinn")
	sh.ended(sh.feed(sh.run("backup", "-"), "restore", "--force", "-"), statusDone, "")

	server.Stop()
	manifests, _ := filepath.Glob(sh.path("state/*/store/store.json"))
	if len(manifests) != 1 || os.WriteFile(manifests[0], []byte(`{"format":99}`), 0o600) != nil {
		t.Fatalf("cannot change the format in %v", manifests)
	}
	sh.fails(statusFailed, "store cannot be opened: it has format 99, from a newer Djinn", "serve")
	sh.fails(statusUsage, "cannot be used together", "serve", "--join", "--no-store")
	sh.fails(statusUsage, "cannot join", "serve", "--join", "--memory")
	sh.fails(statusUsage, "store name", "serve", "--store", "a/b")
}
