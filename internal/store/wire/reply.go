package wire

import (
	"math"

	"github.com/djinn/djinn/internal/base/codec"
)

// A mappedReply is a Reply as the codec maps it by reflection.
type mappedReply Reply

var replyCodec = codec.For[mappedReply]()

// The replies to writes and takes are written and read by hand, to the same effect.
func init() { codec.Define(codec.Codec[Reply]{Append: appendReply, Read: readReply}) }

func appendReply(b []byte, r Reply) ([]byte, error) {
	if r.ID == 0 || r.Pending || r.Event || r.Also != nil || r.Failure != nil || r.Number != 0 || r.Rest != nil {
		return replyCodec.Append(b, mappedReply(r))
	}
	b = codec.AppendUint(codec.AppendString(codec.AppendMap(b, 1+min(len(r.Tuples), 1)), "id"), r.ID)
	if len(r.Tuples) == 0 {
		return b, nil
	}
	return appendList(codec.AppendString(b, "tuples"), r.Tuples, tupleCodec)
}

func readReply(r *codec.Reader, reply *Reply) {
	start := *r
	n := r.Map()
	plain := (n == 1 || n == 2) && r.Text() == "id"
	if plain {
		reply.ID = r.Uint()
	}
	if plain = plain && (n == 1 || r.Text() == "tuples"); plain && n == 2 {
		reply.Tuples = readList(r, tupleCodec, math.MaxInt)
		plain = reply.Tuples != nil
	}
	if !plain || r.Err() != nil {
		*r = start
		replyCodec.Read(r, (*mappedReply)(reply))
	}
}
