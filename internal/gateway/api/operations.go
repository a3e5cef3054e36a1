// Package api defines the operations that Djinn offers to other languages: their names,
// parameters and results. The HTTP gateway and the agent both serve them, and only carry them.
//
// To add one, write a function and give it a row in [Operations]. Tests then ask
// for its entry in httpapi's openapi.json, or in the agent's page if it has no route.
package api

import (
	"context"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/space"
)

// An Operation is one thing that a caller can ask for.
type Operation struct {
	// Name is the agent's method, and the operationId in openapi.json.
	Name string
	// Route is the pattern by which HTTP serves it. It is empty for one that needs a session.
	Route string
	// Params lists the parameters beside those in the route, of which those that
	// end in "..." may be repeated, and then BODY if the request may have one.
	Params string
	// SessionParams lists those that only a session may give.
	SessionParams string
	// Run returns what to show as JSON, or nil for nothing, or a [Stream], or in a session a [Held].
	Run func(*Request) (any, error)
}

// Operations lists them all.
var Operations = []Operation{
	{"listRegistrars", "GET /v1/registrars", "", "", listRegistrars},
	{"siteStatus", "GET /v1/status", "", "", siteStatus},
	{"clusterStatus", "GET /v1/cluster", "", "", clusterStatus},

	{"listServices", "GET /v1/services", "type... where... limit wait free", "least", listServices},
	{"postService", "POST /v1/services", "lease BODY", "", postService},
	{"getService", "GET /v1/services/{id}", "", "", getService},
	{"putService", "PUT /v1/services/{id}", "lease BODY", "", putService},
	{"deleteService", "DELETE /v1/services/{id}", "", "", deleteService},
	{"watchServices", "GET /v1/watch", "type... where...", "", watchServices},
	{"readHistory", "GET /v1/history", "type... where... id since until limit changes all", "", readHistory},
	{"findGone", "GET /v1/gone", "type... where... id since limit all", "", findGone},
	{"browseTypes", "GET /v1/browse/types", "type... where... prefix", "", browseTypes},
	{"browseAttributes", "GET /v1/browse/attributes", "type... where...", "", browseAttributes},
	{"browseValues", "GET /v1/browse/values", "type... where... field", "", browseValues},

	{"listMethods", "GET /v1/services/{id}/methods", "", "", listMethods},
	{"callByID", "POST /v1/services/{id}/methods/{method}", "stream timeout BODY", "", callByID},
	{"callByTemplate", "POST /v1/call/{method}", "type... where... any stream timeout BODY", "id sticky", callByTemplate},

	{"renewLease", "PUT /v1/leases/{lease}", "lease", "", renewLease},
	{"cancelLease", "DELETE /v1/leases/{lease}", "", "", cancelLease},

	{"listSpaces", "GET /v1/spaces", "", "", listSpaces},
	{"deleteSpace", "DELETE /v1/spaces/{space}", "", "", deleteSpace},
	{"listTuples", "GET /v1/spaces/{space}/tuples", "type where... limit", "transaction", listTuples},
	{"writeTuples", "POST /v1/spaces/{space}/tuples", "lease delay BODY", "transaction", writeTuples},
	{"previewSpace", "GET /v1/spaces/{space}/preview", "state type where... word... key", "", previewSpace},
	{"countTuples", "GET /v1/spaces/{space}/count", "type where...", "transaction", countTuples},
	{"watchSpace", "GET /v1/spaces/{space}/watch", "type where...", "transaction", watchSpace},
	{"readTuple", "GET /v1/spaces/{space}/read", "type where... wait", "transaction", readTuple},
	{"takeTuple", "POST /v1/spaces/{space}/take", "type where... wait", "transaction", takeTuple},
	{"claimTuple", "POST /v1/spaces/{space}/claims", "type where... wait lease attempts as", "existing", claimTuple},
	{"ackClaim", "POST /v1/spaces/{space}/claims/{lease}/ack", "BODY", "", ackClaim},
	{"failClaim", "POST /v1/spaces/{space}/claims/{lease}/fail", "backoff BODY", "", failClaim},
	{"listClaims", "GET /v1/spaces/{space}/claims", "type where... limit", "", listClaims},
	{"listDelayed", "GET /v1/spaces/{space}/delayed", "type where... limit", "", listDelayed},
	{"listFailures", "GET /v1/spaces/{space}/failures", "type where... limit", "", listFailures},
	{"retryFailures", "POST /v1/spaces/{space}/retry", "type where...", "transaction", retryFailures},
	{"listRegisters", "GET /v1/spaces/{space}/registers", "", "", listRegisters},
	{"watchRegisters", "GET /v1/spaces/{space}/changes", "name...", "", watchRegisters},
	{"getRegister", "GET /v1/spaces/{space}/registers/{register}", "", "", getRegister},
	{"putRegister", "PUT /v1/spaces/{space}/registers/{register}", "version BODY", "", putRegister},
	{"clearRegister", "DELETE /v1/spaces/{space}/registers/{register}", "version", "", clearRegister},
	{"listLocks", "GET /v1/locks", "prefix", "", listLocks},
	{"lockHolder", "GET /v1/locks/{lock}", "", "", lockHolder},
	{"acquireLock", "POST /v1/locks/{lock}", "wait lease as", "places", acquireLock},
	{"revokeLock", "DELETE /v1/locks/{lock}", "token now", "", revokeLock},
	{"extendBooking", "PUT /v1/locks/{lock}", "for", "", extendBooking},
	{"reserveDevices", "POST /v1/reservations", "type... where... id count as wait lease within... for BODY", "places", reserveDevices},
	{"listTransactions", "GET /v1/transactions", "", "", listTransactions},
	{"transact", "POST /v1/transactions", "BODY", "", transact},

	{"busStats", "GET /v1/subjects", "", "", busStats},
	{"publishAll", "POST /v1/subjects", "BODY", "", publishAll},
	{"subscribe", "GET /v1/subjects/{subject}", "", "share", subscribe},
	{"publish", "POST /v1/subjects/{subject}", "reply BODY", "", publishOne},
	{"request", "POST /v1/subjects/{subject}/request", "timeout BODY", "", request},

	{"listMailboxes", "GET /v1/mailboxes", "", "", listMailboxes},
	{"getMailbox", "GET /v1/mailboxes/{mailbox}", "", "", getMailbox},
	{"putMailbox", "PUT /v1/mailboxes/{mailbox}", "lease capacity", "", putMailbox},
	{"deleteMailbox", "DELETE /v1/mailboxes/{mailbox}", "", "", deleteMailbox},
	{"previewMailbox", "GET /v1/mailboxes/{mailbox}/preview", "", "", previewMailbox},
	{"sendMessages", "POST /v1/mailboxes/{mailbox}/messages", "BODY", "", sendMessages},
	{"receiveMessage", "POST /v1/mailboxes/{mailbox}/claims", "wait lease", "", receiveMessage},
	{"ackMessage", "POST /v1/mailboxes/{mailbox}/claims/{lease}/ack", "", "", ackMessage},
	{"putSubscription", "PUT /v1/mailboxes/{mailbox}/subscriptions/{subscription}", "BODY", "", putSubscription},
	{"deleteSubscription", "DELETE /v1/mailboxes/{mailbox}/subscriptions/{subscription}", "", "", deleteSubscription},

	{"offerService", "", "lease BODY", "", offerService},
	{"updateService", "", "id BODY", "", updateService},
	{"explainService", "", "id detail", "", explainService},
	{"emitEvent", "", "id events BODY", "", emitEvent},
	{"resolveService", "", "type... where... any id sticky", "", resolveService},
	{"watchEvents", "", "type... where... any id sticky events BODY", "", watchEvents},
	{"scanTuples", "", "space type where... transaction", "", scanTuples},
	{"keepMisfit", "", "space error as transaction BODY", "", keepMisfit},
	{"watchLock", "", "lock", "", watchLock},
	{"beginTransaction", "", "lease", "", beginTransaction},
	{"commitTransaction", "", "transaction", "", commitTransaction},
}

// A Backend is what the requests of one gateway share. All that they do goes through one node.
type Backend struct {
	node    *djinn.Node
	store   *space.Store
	caches  sharedCaches
	posters posters
	hints   recentHints
	session *session // nil if callers come and go unnoticed
}

// NewBackend returns a backend for callers that keep their own leases, in the server with that ID.
func NewBackend(node *djinn.Node, server uuid.UUID) *Backend {
	return &Backend{
		node: node, store: node.Store(), posters: posters{server: server, byID: map[uuid.UUID]poster{}},
		caches: sharedCaches{lookups: node.Client, byQuery: map[string]*sharedCache{}},
	}
}

func listRegistrars(r *Request) (any, error) {
	registrars, _ := r.node.Finder().Current()
	return collect.Map(registrars, shape.ServerOf), nil
}

func clusterStatus(r *Request) (any, error) {
	return answer(r, 0, func(ctx context.Context) ([]admin.Status, error) { return admin.All(ctx, r.node.Client) })
}
