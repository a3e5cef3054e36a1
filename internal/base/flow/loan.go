package flow

// A Loan is an element of a remote.Stream that nothing has decoded or checked.
type Loan struct {
	Encoded string
	// Return, unless it is nil, lets another frame overwrite Encoded. Call it once at most.
	Return func()
}
