package wire

import (
	"reflect"
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

func TestEveryFieldIsEncodedAsTheCodecWould(t *testing.T) {
	full := reflect.ValueOf(Op{
		Write, 300, "s", []tuple.Tuple{tuple.Must("T", nil)}, []tuple.Template{tuple.Where("n=1")}, Block, -3,
		leasing.ID{1}, 1e9, leasing.ID{2}, uuid.UUID{3}, []RegisterStep{{Name: "r"}}, "name", "label", 4, 5, Written,
		Active, &Ref{}, &Participant{}, &Source{}, []int{1}, true, &LockRequest{}, 1e9, []string{"cause"}, Claimed,
	})
	var growing Op
	for i := range full.NumField() {
		var alone Op
		for _, op := range []*Op{&alone, &growing} {
			reflect.ValueOf(op).Elem().Field(i).Set(full.Field(i))
			want, _ := codec.Marshal(op)
			if got, err := op.Encode(); got != want || err != nil {
				t.Errorf("with %s: got %q, %v; want %q", full.Type().Field(i).Name, got, err, want)
			}
		}
	}
}
