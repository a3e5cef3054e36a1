package leasing_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

// A lab lends its microscope for as long as the borrower keeps renewing.
func Example() {
	ctx := context.Background()
	loans := leasing.NewGrantor(leasing.GrantorConfig[string]{
		OnEnd: func(borrower string, cause error) { fmt.Printf("%s: %v\n", borrower, cause) },
	})
	defer loans.Close()
	server := remote.NewServer(ctx, remote.ServerConfig{})
	defer server.Close()
	server.Handle("microscope", loans.Methods(""), remote.Methods{
		"Borrow": remote.Func(func(_ context.Context, borrower string) (leasing.Lease, error) {
			return loans.Grant(borrower, leasing.Any)
		}),
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server.Serve(listener)

	conn, err := remote.Dial(ctx, listener.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	microscope := conn.Service("microscope")
	loan, err := remote.Call[leasing.Lease](ctx, microscope, "Borrow", "bench 4")
	if err != nil {
		log.Fatal(err)
	}
	renewer := leasing.NewRenewer(ctx, leasing.Client{Target: microscope})
	defer renewer.Close()
	held := renewer.Keep(loan, leasing.KeepConfig{})
	fmt.Println("lent for", loan.Term, "at a time")
	if err := held.Cancel(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// lent for 10s at a time
	// bench 4: lease cancelled
}
