package router

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"

	"github.com/djinn/djinn/internal/buswire"
	"github.com/djinn/djinn/internal/codec"
	"github.com/djinn/djinn/internal/fault"
)

// On NATS a message's payload is its fields in JSON. These headers keep its
// identity and its path, for routers that take it off again.
const (
	sourceHeader = "Djinn-Source"
	seqHeader    = "Djinn-Seq"
	viaHeader    = "Djinn-Via"
)

// natsHop stands for NATS in a path. A message that has been there never goes back.
const natsHop = 1

func toNATS(p *buswire.Parcel, place int, record buswire.Record) (*nats.Msg, error) {
	named, err := buswire.Named(record.Body)
	if err != nil {
		return nil, err
	}
	data, err := codec.AppendJSON(nil, named)
	if err != nil {
		return nil, err
	}
	hops := make([]string, len(p.Via))
	for i, hop := range p.Via {
		hops[i] = strconv.FormatUint(hop, 16)
	}
	return &nats.Msg{Subject: record.Subject, Reply: record.Reply, Data: data, Header: nats.Header{
		sourceHeader: {p.Source.String()},
		seqHeader:    {strconv.FormatUint(p.First+uint64(place), 10)},
		viaHeader:    {strings.Join(hops, ",")},
	}}, nil
}

// fromNATS returns a parcel of one message. That of a stock client takes the next number from stock.
func fromNATS(m *nats.Msg, stock *buswire.Packer) (p buswire.Parcel, err error) {
	record := buswire.Record{Subject: m.Subject, Reply: m.Reply}
	if len(m.Data) == 0 {
		m.Data = []byte("{}")
	}
	if record.Body, err = buswire.BodyFromJSON(m.Data); err != nil {
		return p, err
	}
	if err := record.Check(); err != nil {
		return p, err
	}
	if m.Header.Get(sourceHeader) == "" {
		stock.Add(record)
		return stock.Seal(), nil
	}
	p = buswire.Parcel{Mask: 1, Records: string(buswire.AppendRecord(nil, record))}
	if p.Source, err = uuid.Parse(m.Header.Get(sourceHeader)); err != nil {
		return p, badHeader(sourceHeader, err)
	}
	if p.First, err = strconv.ParseUint(m.Header.Get(seqHeader), 10, 62); err != nil {
		return p, badHeader(seqHeader, err)
	}
	for text := range strings.SplitSeq(m.Header.Get(viaHeader), ",") {
		hop, err := strconv.ParseUint(text, 16, 64)
		if err != nil {
			return p, badHeader(viaHeader, err)
		}
		p.Via = append(p.Via, hop)
	}
	return p, nil
}

func badHeader(name string, err error) error {
	return fmt.Errorf("%w: header %s: %w", fault.ErrInvalid, name, err)
}
