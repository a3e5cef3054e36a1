package djinn

import (
	"context"

	"github.com/djinn/djinn/events/mailbox"
)

// Mailbox returns the mailbox of that name in the node's store. It contacts nobody.
func (n *Node) Mailbox(name string) *mailbox.Mailbox { return mailbox.New(n.Store(), name) }

// Mailboxes lists the mailboxes of the node's store, by name.
func (n *Node) Mailboxes(ctx context.Context) ([]mailbox.Info, error) {
	return mailbox.List(ctx, n.Store())
}
