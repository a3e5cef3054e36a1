package wake

import "context"

// IsClosed reports, without waiting, whether c is closed. Nothing may ever be sent on c.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Send waits to send v on c. It fails only when ctx ends first.
func Send[T any](ctx context.Context, c chan<- T, v T) error {
	select {
	case c <- v:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// SendWhile is Send to an object that lasts as long as owner. If owner ends first, its cause is the error.
func SendWhile[T any](ctx, owner context.Context, c chan<- T, v T) error {
	select {
	case c <- v:
		return nil
	case <-owner.Done():
		return context.Cause(owner)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ReceiveWhile waits for a value from c, and fails as SendWhile does.
func ReceiveWhile[T any](ctx, owner context.Context, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
	case <-owner.Done():
		err = context.Cause(owner)
	case <-ctx.Done():
		err = ctx.Err()
	}
	return v, err
}
