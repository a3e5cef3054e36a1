package admin

import (
	"context"
	"errors"
	"io"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/remote"
)

// Backup writes everything that the store had acknowledged when it was called.
func (s Store) Backup(ctx context.Context, w io.Writer) (Status, error) {
	v, err := s.lookAvailable(ctx)
	if err != nil {
		return Status{}, err
	}
	return v.Status, s.download(ctx, v.leader, w)
}

func (s Store) download(ctx context.Context, from memberitem.Listing, w io.Writer) error {
	route, err := s.Client.Route(ctx, from.Item)
	if err != nil {
		return err
	}
	for part, err := range remote.Stream[[]byte](ctx, route, MethodBackup, nil) {
		if err == nil {
			_, err = w.Write(part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Restore replaces the contents of a store of one member with a backup, in a
// new epoch. Without force it refuses a store that was ever written. The store
// is unchanged unless the whole backup is sound.
func (s Store) Restore(ctx context.Context, backup io.Reader, force bool) (Status, error) {
	v, err := s.lookAvailable(ctx)
	if err != nil {
		return Status{}, err
	}
	buffer := make([]byte, PartSize)
	for part := (Part{Upload: uuid.New(), Force: force}); ; part.Offset += int64(len(part.Data)) {
		n, err := io.ReadFull(backup, buffer)
		part.Data, part.Last = buffer[:n], errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !part.Last {
			return Status{}, err
		}
		status, err := Call[Status](ctx, s.Client, v.leader, MethodRestore, part)
		if err != nil || part.Last {
			return status, err
		}
	}
}
