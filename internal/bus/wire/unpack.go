package wire

import (
	"math"
	"strings"

	"github.com/djinn/djinn/internal/base/codec"
)

// parcelHead is about what a parcel takes on the wire beyond its records.
const parcelHead = 48

// FrameSize is for [Parcel.Unpack]: about how many bytes the delivery's parcels took on the
// wire or, if their frame is to be returned, so many that every record is copied out.
func (d *Delivery) FrameSize() (size int) {
	if d.Return != nil {
		return math.MaxInt
	}
	for i := range d.Parcels {
		size += len(d.Parcels[i].Records) + parcelHead
	}
	return size
}

// An Unpacker reads a parcel's records in a form that can be kept for long. It
// gives what [codec.Keep] would of each part, but small neighbours share one copy.
type Unpacker struct {
	rest   string // the records still to be read
	copied string // a copy of the start of rest
	frame  int
}

// Unpack starts on the records of a parcel that lies in a frame of this size.
func (p *Parcel) Unpack(frame int) Unpacker {
	if frame <= codec.SharedSize {
		return Unpacker{rest: p.Records, copied: p.Records, frame: frame}
	}
	return Unpacker{rest: p.Records, frame: frame}
}

// Next returns the next record.
func (u *Unpacker) Next() Record {
	r := codec.NewReader(u.rest)
	subject := r.Text()
	afterSubject := len(u.rest) - r.Len()
	reply := r.Text()
	afterReply := len(u.rest) - r.Len()
	body := r.Binary()
	size := len(u.rest) - r.Len()
	from := u.rest
	u.rest = u.rest[size:]
	switch {
	case r.Err() != nil:
		return Record{}
	case size > codec.SharedSize:
		u.copied = ""
		return Record{codec.Keep(subject, u.frame), codec.Keep(reply, u.frame), codec.Raw(codec.Keep(body, u.frame))}
	case size > len(u.copied): // Those that follow are mostly of the same size.
		u.copied = strings.Clone(from[:min(codec.SharedSize/size*size, len(from))])
	}
	own := u.copied
	u.copied = own[size:]
	return Record{own[afterSubject-len(subject) : afterSubject], own[afterReply-len(reply) : afterReply], codec.Raw(own[size-len(body) : size])}
}
