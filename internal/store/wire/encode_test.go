package wire

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

var fullOp = Op{
	Write, 300, "s", []tuple.Tuple{tuple.Must("T", nil)}, []tuple.Template{tuple.Where("n=1")}, Block, -3,
	leasing.ID{1}, 1e9, leasing.ID{2}, uuid.UUID{3}, []RegisterStep{{Name: "r"}}, "name", "label", 4, 5, Written,
	Active, &Ref{}, &Participant{}, &Source{}, []int{1}, true, &LockRequest{}, 1e9, []string{"cause"}, Claimed,
}

// fieldByField returns values with each field of full alone, and with all up to it.
func fieldByField[T any](full T) (values []T) {
	var growing T
	for i, from := 0, reflect.ValueOf(full); i < from.NumField(); i++ {
		var alone T
		for _, v := range []*T{&alone, &growing} {
			reflect.ValueOf(v).Elem().Field(i).Set(from.Field(i))
			values = append(values, *v)
		}
	}
	return values
}

func TestEveryFieldIsEncodedAsTheCodecWould(t *testing.T) {
	for _, op := range fieldByField(fullOp) {
		want, _ := codec.Marshal(op)
		if got, err := op.Encode(); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

// damaged yields the encoding of v, and then copies with a byte changed or the end cut off.
func damaged(v any) iter.Seq[codec.Raw] {
	return func(yield func(codec.Raw) bool) {
		whole, _ := codec.Marshal(v)
		random, more := rand.New(rand.NewPCG(1, uint64(len(whole)))), yield(whole)
		for i := 0; i < 200 && more; i++ {
			b, at := []byte(whole), random.IntN(len(whole))
			b[at] = []byte{byte(random.Uint32()), 0xc0, 0x90, 0x80, b[at] + 1}[random.IntN(5)]
			more = yield(codec.Raw(b)) && yield(whole[:max(at, 1)])
		}
	}
}

// outcome describes a decoded value by its encoding, or else its error.
func outcome(v any, err error) string {
	if err != nil {
		return err.Error()
	}
	encoded, err := codec.Marshal(v)
	return fmt.Sprintf("%q %v", encoded, err)
}

func TestABatchReaderAgreesWithTheCodec(t *testing.T) {
	var reader BatchReader
	batches := fieldByField(Batch[Op]{leasing.ID{1}, 70000, 3, 5, []uint64{1}, []Op{fullOp}, true})
	for _, op := range fieldByField(fullOp) {
		other := Op{Kind: Take, Space: "t", Templates: []tuple.Template{tuple.Type("T")}}
		batches = append(batches, Batch[Op]{Number: 2, Ahead: 1, Ops: []Op{op, op, other, op}})
	}
	for _, batch := range batches {
		for encoded := range damaged(batch) {
			r := codec.NewKeepingReader(string(encoded))
			reader.Read(&r)
			if got, want := outcome(reader.Batch, r.End()), outcome(codec.Decode[Batch[Op]](encoded)); got != want {
				t.Fatalf("%q gave\n%s, want\n%s", encoded, got, want)
			}
		}
	}
}

func TestRepliesTravelAsTheCodecMapsThem(t *testing.T) {
	for _, reply := range fieldByField(Reply{1, fullOp.Tuples, true, true, []uint64{2}, &Failure{}, 3, &Rest{}}) {
		for _, reply.ID = range []uint64{0, 300} {
			if got, want := outcome(reply, nil), outcome(mappedReply(reply), nil); got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
			for encoded := range damaged(reply) {
				decoded, err := codec.Decode[Reply](encoded)
				if got, want := outcome(mappedReply(decoded), err), outcome(codec.Decode[mappedReply](encoded)); got != want {
					t.Fatalf("%q gave\n%s, want\n%s", encoded, got, want)
				}
			}
		}
	}
}
