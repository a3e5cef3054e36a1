package endtoend

import (
	"errors"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

const storeRules = `
worker read,take jobs mailbox:mine lock:mine
worker read,take old.failed
worker lookup    lamp
worker subscribe alarm.*
ops    *         *
`

func failure[T any](_ T, err error) error { return err }

func firstFailure[T any](elements iter.Seq2[T, error]) error {
	for _, err := range elements {
		return err
	}
	return nil
}

func TestACLLimitsEachOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx, dir := site.New(t), t.Context(), t.TempDir()
		authority, err := secure.NewAuthority("site", time.Now(), time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		save := func(name string, data []byte, err error) string {
			if err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o600)); err != nil {
				t.Fatal(err)
			}
			return filepath.Join(dir, name)
		}
		key := func(name string) string {
			data, err := authority.Issue(secure.Identity{Name: name, Server: name == "hub"}, time.Now(), time.Hour)
			return save(name, data, err)
		}
		s.Server("hub", func(c *server.Config) {
			c.Security, c.Logger = server.SecurityConfig{KeyFile: key("hub"), ACLFile: save("acl", []byte(storeRules), nil)}, slog.New(slog.DiscardHandler)
		})
		ops, worker := s.Node("ops", djinn.KeyFile(key("ops"))), s.Node("worker", djinn.KeyFile(key("worker")))
		job, all := tuple.Must("Job", nil), tuple.Template{}
		jobs, secrets, mine := worker.Space("jobs"), worker.Space("secrets"), worker.Mailbox("mine")
		if err := errors.Join(ops.Space("jobs").Write(ctx, job, job), ops.Space("secrets").Write(ctx, job), ops.Mailbox("theirs").Create(ctx)); err != nil {
			t.Fatal(err)
		}
		if err := ops.Space("old.failed").Write(ctx, job); err != nil {
			t.Fatal(err)
		}
		claim, err := jobs.Claim(ctx, all)
		if err != nil {
			t.Fatal(err)
		}

		for name, err := range map[string]error{
			"write":             jobs.Write(ctx, job),
			"results":           claim.Ack(ctx, job),
			"register":          space.NewRegister[int](jobs, "n").Set(ctx, 1),
			"read":              failure(secrets.Read(ctx, all)),
			"take":              failure(secrets.Take(ctx, all)),
			"count":             failure(secrets.Count(ctx)),
			"notify":            failure(secrets.Notify(ctx)),
			"delete":            secrets.Delete(ctx),
			"delay":             space.After(jobs, time.Hour).Write(ctx, job),
			"values":            failure(space.Values(ctx, secrets)),
			"watch values":      firstFailure(space.WatchValues(ctx, secrets)),
			"claims":            firstFailure(space.Claims(ctx, secrets)),
			"failures":          firstFailure(space.Failures(ctx, jobs)),
			"retry":             failure(space.Retry(ctx, jobs)),
			"retry: write":      failure(space.Retry(ctx, worker.Space("old"))),
			"subscribe: bus":    failure(mine.Subscribe(ctx, "s", mailbox.Subject(">"))),
			"lock":              failure(worker.Lock(ctx, "theirs")),
			"transactions":      failure(worker.Transactions().List(ctx)),
			"send":              mine.Send(ctx, job),
			"receive":           failure(worker.Mailbox("theirs").TryReceive(ctx)),
			"subscribe: space":  failure(mine.Subscribe(ctx, "s", mailbox.Space("secrets"))),
			"subscribe: lookup": failure(mine.Subscribe(ctx, "s", mailbox.Lookup(lookup.Template{}))),
			"subscribe: events": failure(mine.Subscribe(ctx, "s", mailbox.Events(lookup.Type("lamp"), "Changes", nil))),
		} {
			if !errors.Is(err, remote.ErrDenied) {
				t.Errorf("%s gave %v", name, err)
			}
		}
		if err := errors.Join(
			failure(worker.Space("old.failed").TryTake(ctx, all)),
			claim.Ack(ctx), failure(jobs.Read(ctx, all)), failure(worker.Lock(ctx, "mine")), mine.Create(ctx),
			firstFailure(space.Claims(ctx, jobs)), firstFailure(space.WatchValues(ctx, jobs)), failure(mine.Subscribe(ctx, "c", mailbox.Subject("alarm.>"))),
			failure(mine.Subscribe(ctx, "a", mailbox.Space("jobs"))), failure(mine.Subscribe(ctx, "b", mailbox.Lookup(lookup.Type("lamp")))),
		); err != nil {
			t.Error(err)
		}
		if err := ops.Bus().Publish(ctx, "alarm.fire", nil); err != nil {
			t.Fatal(err)
		}
		if msg, err := mine.Receive(ctx); err != nil || msg.Subscription != "c" {
			t.Errorf("the mailbox got %+v, %v", msg, err)
		}
		spaces, _ := worker.Store().Spaces(ctx)
		boxes, _ := worker.Mailboxes(ctx)
		if len(spaces) != 1 || spaces[0].Name != "jobs" || len(boxes) != 1 || boxes[0].Name != "mine" {
			t.Errorf("the worker is shown %v and %v", spaces, boxes)
		}
	})
}
