package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/channel/abp"
)

const (
	pieceSize = 1024
	// patience is how long a receiver in mid-file waits for the next piece.
	patience = 5 * time.Second
)

// A summary is the first message of a transfer. The file's pieces follow it.
type summary struct {
	Size int64
	Hash [sha256.Size]byte
}

func summarize(file *os.File) (summary, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	return summary{size, [sha256.Size]byte(hash.Sum(nil))}, err
}

func send(ctx context.Context, node *djinn.Node) error {
	file, err := os.Open(*sendPath)
	if err != nil {
		return err
	}
	defer file.Close()
	sum, err := summarize(file)
	if err != nil {
		return err
	}
	fmt.Printf("sending %d bytes on channel %q, SHA-256 %x\n", sum.Size, *name, sum.Hash)
	sender, err := abp.Dial(ctx, node.Client, *name, config)
	if err != nil {
		return err
	}
	defer sender.Close()
	out := messageWriter{ctx, sender}
	if err := binary.Write(out, binary.BigEndian, sum); err != nil {
		return err
	}
	if _, err := io.CopyBuffer(out, io.LimitReader(file, sum.Size), make([]byte, pieceSize)); err != nil {
		return err
	}
	if err := sender.Finish(ctx); err != nil {
		return err
	}
	acknowledged, transmissions := sender.Progress()
	fmt.Printf("%d messages acknowledged after %d transmissions\n", acknowledged, transmissions)
	return nil
}

// A messageWriter makes a message of each Write.
type messageWriter struct {
	ctx    context.Context
	sender *abp.Sender
}

func (w messageWriter) Write(p []byte) (int, error) {
	if err := w.sender.Send(w.ctx, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// receive puts a file in place only once its hash is right.
func receive(ctx context.Context, node *djinn.Node) error {
	file, err := os.CreateTemp(filepath.Dir(*savePath), filepath.Base(*savePath)+".part")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	receiver, err := abp.Listen(ctx, node.Client, *name, config)
	if err != nil {
		return err
	}
	defer receiver.Close()
	fmt.Printf("waiting on channel %q\n", *name)
	first, err := receiver.Receive(ctx)
	if err != nil {
		return err
	}
	var sent summary
	if _, err := binary.Decode(first, binary.BigEndian, &sent); err != nil {
		return fmt.Errorf("the sender did not start with a size and a hash: %w", err)
	}
	hash := sha256.New()
	size, err := receivePieces(ctx, receiver, io.MultiWriter(file, hash), sent.Size)
	if err != nil {
		return err
	}
	fmt.Printf("received %d bytes, SHA-256 %x\n", size, hash.Sum(nil))
	if [sha256.Size]byte(hash.Sum(nil)) != sent.Hash {
		return fmt.Errorf("the hashes differ: the sender's is %x", sent.Hash)
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	fmt.Println("the hashes match")
	return os.Rename(file.Name(), *savePath)
}

// receivePieces reads to the end of the stream. On a link that breaks the
// variant's assumptions even that mark can be skipped, so silence ends it too.
func receivePieces(ctx context.Context, receiver *abp.Receiver, out io.Writer, expected int64) (size int64, err error) {
	for tenths := int64(0); ; {
		waiting, cancel := context.WithTimeout(ctx, patience+100*config.Interval)
		piece, err := receiver.Receive(waiting)
		cancel()
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			fmt.Println("the sender has gone quiet")
			return size, nil
		case errors.Is(err, io.EOF):
			return size, nil
		case err != nil:
			return size, err
		}
		if _, err := out.Write(piece); err != nil {
			return size, err
		}
		size += int64(len(piece))
		if now := min(10, 10*size/max(expected, 1)); now > tenths {
			tenths = now
			fmt.Printf("%3d%% [%-10s]\n", 10*tenths, "##########"[:tenths])
		}
	}
}
