package codec

import (
	"reflect"
	"unsafe"
)

// A workspace holds what reflection would otherwise move to the heap in every call.
// It is not generic, since a program would carry a copy of this code for each type.
type workspace struct {
	mapping *mapping
	reader  Reader
	value   reflect.Value
	pointer unsafe.Pointer // to value
}

// borrow returns a workspace with a zero value of f's type.
func (f *mapping) borrow() *workspace {
	if w, ok := f.workspaces.Get().(*workspace); ok {
		return w
	}
	pointer := reflect.New(f.of)
	return &workspace{mapping: f, value: pointer.Elem(), pointer: pointer.UnsafePointer()}
}

func (w *workspace) giveBack() {
	if !w.mapping.exposed {
		w.reader = Reader{}
		w.value.SetZero()
		w.mapping.workspaces.Put(w)
	}
}

// write appends w's value, and gives w back.
func (w *workspace) write(b []byte) ([]byte, error) {
	defer w.giveBack()
	return w.mapping.write(b, w.value, 0)
}

// decodeWhole reads all of r. The value goes to into if that can stay on
// the stack, and else to a workspace, which the caller gives back.
func (f *mapping) decodeWhole(r *Reader, into unsafe.Pointer) (*workspace, error) {
	if r.input == "" {
		return nil, nil
	}
	if r.keeps = true; f.allPlain != nil {
		f.allPlain.readPlain(r, into, 0, r.Map())
		return nil, r.End()
	}
	w := f.borrow()
	w.reader = *r
	f.decode(&w.reader, w.value, 0)
	return w, w.reader.End()
}
