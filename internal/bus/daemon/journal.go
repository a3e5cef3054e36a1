package daemon

import (
	"math"
	"math/bits"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/internal/bus/wire"
)

const (
	// parcelOverhead is roughly what a kept parcel costs beyond its records.
	parcelOverhead = 256
	// deliverySize is where a delivery stops growing, so that most are read in one piece.
	deliverySize = 44 << 10

	// A queue holds maxEntries, or its share of all queues' entries if that is less.
	maxEntries = 1 << 16
	// All queues together hold one entry for this many bytes of the journal's budget.
	bytesPerEntry = 16
)

// A journal keeps the parcels that a daemon has accepted, within its window and its budget.
type journal struct {
	*sequence.Log[*keptParcel]

	mu      sync.Mutex
	own     []stamp   // of the parcels published here, but for those that lastDropped has passed
	dropped time.Time // the time of the last that it passed
}

type stamp struct {
	number uint64
	at     time.Time
}

type keptParcel struct {
	wire.Parcel
	at  time.Time
	own bool // published here, not received from a peer
}

func newJournal(budget int) *journal {
	return &journal{Log: sequence.New[*keptParcel](sequence.Limits{Count: math.MaxInt, Bytes: budget}, 0)}
}

func (j *journal) add(k *keptParcel) uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	number := j.Append(k, len(k.Records)+parcelOverhead)
	if k.own {
		j.own = append(j.own, stamp{number, k.at})
	}
	return number
}

// lastDropped returns the time of the latest parcel that was published here and is no longer kept.
func (j *journal) lastDropped() time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	for gone := j.Read(0, nil).Missed; len(j.own) > 0 && j.own[0].number <= gone; j.own = j.own[1:] {
		j.dropped = j.own[0].at
	}
	return j.dropped
}

// get returns nil if the parcel is no longer kept, or if number is 0.
func (j *journal) get(number uint64) *keptParcel {
	if number == 0 {
		return nil
	}
	var one [1]*keptParcel
	if batch := j.Read(number-1, one[:]); batch.Missed > 0 {
		return nil
	}
	return one[0]
}

// trimWhile drops a log's oldest values for as long as they are old.
func trimWhile[T any](log *sequence.Log[T], old func(T) bool) {
	var one [1]T
	for {
		batch := log.Read(0, one[:])
		if len(batch.Values) == 0 || !old(one[0]) {
			return
		}
		log.Trim(batch.Last)
	}
}

// A queue lists what one receiver is to get from the journal. Its entries carry
// running totals, so a reader can count what it missed from any entry that is left.
type queue struct {
	log *sequence.Log[parcelRef]

	mu   sync.Mutex
	tail wire.Cursor // Its Queue never changes.
}

type parcelRef struct {
	parcel, mask  uint64 // both 0 in an entry that only records a loss
	count, breaks uint64 // as in a cursor, up to and with this entry
}

func newQueue() *queue {
	limits := sequence.Limits{Count: maxEntries, Bytes: math.MaxInt}
	return &queue{log: sequence.New[parcelRef](limits, 0), tail: wire.Cursor{Queue: randomName()}}
}

func (q *queue) start() wire.Cursor { return wire.Cursor{Queue: q.tail.Queue} }

// push adds some messages of a parcel, and keeps at most limit entries.
func (q *queue) push(parcel, mask uint64, limit int) { q.append(parcel, mask, wire.Loss{}, limit) }

func (q *queue) pushLoss(loss wire.Loss, limit int) { q.append(0, 0, loss, limit) }

func (q *queue) append(parcel, mask uint64, loss wire.Loss, limit int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tail.Count += uint64(bits.OnesCount64(mask)) + loss.Count
	if loss.Unknown {
		q.tail.Breaks++
	}
	q.tail.Entry++
	if limit < maxEntries && q.tail.Entry > uint64(limit) {
		q.log.Trim(q.tail.Entry - uint64(limit))
	}
	q.log.Append(parcelRef{parcel, mask, q.tail.Count, q.tail.Breaks}, 0)
}

// count returns how many messages have been pushed or lost.
func (q *queue) count() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.tail.Count
}

// read fills delivery with what follows its cursor, and advances that. If there is
// nothing it returns a channel that closes when there is.
func (q *queue) read(j *journal, delivery *wire.Delivery) (more <-chan struct{}) {
	clear(delivery.Parcels)
	delivery.Parcels, delivery.Loss = delivery.Parcels[:0], wire.Loss{}
	cursor := &delivery.Cursor
	var buffer [32]parcelRef
	for size := 0; ; {
		batch := q.log.Read(cursor.Entry, buffer[:])
		if batch.More != nil {
			if len(delivery.Parcels) > 0 || delivery.Loss != (wire.Loss{}) {
				return nil
			}
			return batch.More
		}
		if len(batch.Values) == 0 { // The reader has acknowledged more than its cursor shows.
			cursor.Entry = batch.Last
		}
		for i, e := range batch.Values {
			k := j.get(e.parcel)
			loss := wire.Loss{Count: e.count - cursor.Count, Unknown: e.breaks != cursor.Breaks}
			if k != nil {
				loss.Count -= uint64(bits.OnesCount64(e.mask))
			}
			if size >= deliverySize || loss != (wire.Loss{}) && len(delivery.Parcels) > 0 {
				return nil
			}
			delivery.Loss.Count += loss.Count
			delivery.Loss.Unknown = delivery.Loss.Unknown || loss.Unknown
			cursor.Entry, cursor.Count, cursor.Breaks = batch.Last-uint64(len(batch.Values)-1-i), e.count, e.breaks
			if k != nil {
				parcel := k.Select(e.mask)
				delivery.Parcels = append(delivery.Parcels, parcel)
				size += len(parcel.Records) + parcelOverhead/4
			}
		}
	}
}
