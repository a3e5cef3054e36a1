// Bank moves money between accounts in two stores. Each transfer is one
// transaction: it changes both stores or neither.
//
// It runs two servers of its own on the loopback.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/examples/internal/cmdline"
	"github.com/djinn/djinn/examples/internal/demo"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// An Account is a tuple in the store of its branch.
type Account struct {
	Owner   string
	Balance int
}

// A customer says where an account is.
type customer struct{ name, branch string }

var errOverdrawn = errors.New("not enough money")

const usage = `Bank moves money between accounts in two stores, on two servers of its own.
They stay on the loopback, in a private group, unless --iface or --group says otherwise.

`

func main() { cmdline.Main(usage, "the payer's `name` (default alice)", run) }

func run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	alice, bob := customer{cmp.Or(cmdline.Name, "alice"), "north"}, customer{"bob", "south"}
	config := demo.ServerConfig("bank-demo")
	for _, branch := range []string{alice.branch, bob.branch} {
		config.Store.Name = branch
		s, err := server.Start(ctx, config)
		if err != nil {
			return err
		}
		defer s.Close()
		config.Locators = append(config.Locators, s.Addr())
	}
	// The node's own store manages its transactions.
	node, err := djinn.Join(ctx, djinn.IgnoreEnvironment(), djinn.Group(config.Groups...), djinn.Interfaces(config.Interfaces...),
		djinn.Locator(config.Locators...), djinn.Store(alice.branch), djinn.Timeout(20*time.Second))
	if err != nil {
		return err
	}
	defer node.Close()

	for _, c := range []customer{alice, bob} {
		if err := c.accounts(node).Write(ctx, Account{c.name, 100}); err != nil {
			return err
		}
	}
	for _, amount := range []int{30, 500, 70} {
		outcome := "committed"
		if err := transfer(ctx, node, alice, bob, amount); errors.Is(err, errOverdrawn) {
			outcome = "aborted: " + err.Error()
		} else if err != nil {
			return err
		}
		fmt.Printf("%s pays %s %d: %s\n", alice.name, bob.name, amount, outcome)
		for _, c := range []customer{alice, bob} {
			account, err := c.accounts(node).Read(ctx, c.account())
			if err != nil {
				return err
			}
			fmt.Printf("  %s has %d at %s\n", c.name, account.Balance, c.branch)
		}
	}
	return nil
}

// transfer credits before it debits, so that an overdraft has something to undo in the other store.
func transfer(ctx context.Context, node *djinn.Node, from, to customer, amount int) error {
	return node.Transact(ctx, func(ctx context.Context, tx *txn.Txn) error {
		if err := add(ctx, to.accounts(node).In(tx), to, amount); err != nil {
			return err
		}
		return add(ctx, from.accounts(node).In(tx), from, -amount)
	})
}

// add takes the account, which hides it from everyone else until the transaction ends.
func add(ctx context.Context, accounts *space.Typed[Account], c customer, amount int) error {
	account, err := accounts.Take(ctx, c.account())
	if err != nil {
		return err
	}
	if account.Balance += amount; account.Balance < 0 {
		return errOverdrawn
	}
	return accounts.Write(ctx, account)
}

func (c customer) accounts(node *djinn.Node) *space.Typed[Account] {
	return space.Of[Account](node.Store(c.branch).Space("accounts"))
}

func (c customer) account() tuple.Template { return tuple.Where(fmt.Sprintf("owner=%q", c.name)) }
