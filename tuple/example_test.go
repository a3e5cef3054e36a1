package tuple_test

import (
	"fmt"
	"log"

	"github.com/djinn/djinn/tuple"
)

type Printer struct {
	PPM     int
	Formats []string
	Room    string `djinn:"room,omitempty"`
}

func Example() {
	t, err := tuple.From(Printer{PPM: 30, Formats: []string{"pdf", "ps"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t)
	fmt.Println(tuple.Type("Printer").Where("ppm>=20", "formats=pdf").Matches(t))

	p, err := tuple.As[Printer](t.With("room", "201"))
	fmt.Println(p.Room, err)
	// Output:
	// Printer{"formats":["pdf","ps"],"ppm":30}
	// true
	// 201 <nil>
}

func ExampleCompare() {
	typedByUser := "201 or 202"
	fmt.Println(tuple.Type("Printer").And(tuple.Compare("room", tuple.Equal, typedByUser)))
	// Output: Printer room=201 or 202
}

func ExampleLike() {
	fmt.Println(tuple.Like(Printer{Room: "201"}))
	// Output: Printer room=201
}

func ExampleParseAttributes() {
	fmt.Println(tuple.ParseAttributes("model=hp-3", "ppm:=30", "Location.room=201"))
	// Output: [Attr{"model":"hp-3","ppm":30} Location{"room":"201"}] <nil>
}
