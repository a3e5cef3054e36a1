package client

import (
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/store/wire"
)

// hasLaterCondition reports whether k is one of the calls for which a leader of version 1 refuses a whole batch.
func (k *call) hasLaterCondition() bool {
	op, err := codec.Decode[wire.Op](codec.Raw(k.op))
	return err != nil || op.ConditionsSince() > wire.Version1
}
