package router

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
)

// On NATS a message's payload is its fields in JSON. These headers keep its
// identity and its path, for routers that take it off again.
const (
	sourceHeader = "Djinn-Source"
	seqHeader    = "Djinn-Seq"
	viaHeader    = "Djinn-Via"
	// sumHeader ties the others to one message. Some clients copy all headers to a reply, or to what they pass on.
	sumHeader = "Djinn-Sum"
)

// natsHop stands for NATS in a path. A message that has been there never goes back.
const natsHop = 1

func toNATS(p *wire.Parcel, place int, record wire.Record) (*nats.Msg, error) {
	named, err := wire.Named(record.Body)
	if err != nil {
		return nil, err
	}
	data, err := codec.AppendJSON(nil, named)
	if err != nil {
		return nil, err
	}
	return &nats.Msg{Subject: record.Subject, Reply: record.Reply, Data: data, Header: nats.Header{
		sourceHeader: {p.Source.String()},
		seqHeader:    {strconv.FormatUint(p.First+uint64(place), 10)},
		viaHeader:    {formatVia(p.Via)},
		sumHeader:    {sumOf(record.Subject, data)},
	}}, nil
}

func sumOf(subject string, data []byte) string {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(subject + " ")) // A hash never fails.
	_, _ = sum.Write(data)
	return strconv.FormatUint(sum.Sum64(), 16)
}

// fromRouter reports whether the headers of m are its own. Older routers send no sum.
func fromRouter(m *nats.Msg) bool {
	sum := m.Header.Get(sumHeader)
	return m.Header.Get(sourceHeader) != "" && (sum == "" || sum == sumOf(m.Subject, m.Data))
}

func formatVia(via []uint64) string {
	hops := collect.Map(via, func(hop uint64) string { return strconv.FormatUint(hop, 16) })
	return strings.Join(hops, ",")
}

func parseVia(m *nats.Msg) (via []uint64, _ error) {
	for text := range strings.SplitSeq(m.Header.Get(viaHeader), ",") {
		hop, err := strconv.ParseUint(text, 16, 64)
		if err != nil {
			return nil, badHeader(viaHeader, err)
		}
		via = append(via, hop)
	}
	return via, nil
}

// lossSubject is where routers tell each other of messages that never reached NATS.
const lossSubject = "_DJINN.loss"

type lossReport struct {
	Patterns []string `json:"patterns"`
	Count    uint64   `json:"count"`
	Unknown  bool     `json:"unknown"`
}

func noticeToNATS(notice *wire.Notice, via []uint64) (*nats.Msg, error) {
	data, err := json.Marshal(lossReport{notice.Patterns, notice.Loss.Count, notice.Loss.Unknown})
	return &nats.Msg{Subject: lossSubject, Data: data, Header: nats.Header{viaHeader: {formatVia(via)}}}, err
}

// noticeFromNATS returns a parcel with the part of a notice that imports let through.
func noticeFromNATS(m *nats.Msg, imports []string) (p wire.Parcel, err error) {
	var report lossReport
	if err := json.Unmarshal(m.Data, &report); err != nil {
		return p, err
	}
	for _, pattern := range report.Patterns {
		if err := subject.CheckPattern(pattern); err != nil {
			return p, err
		}
	}
	p.Notice = &wire.Notice{
		Loss:     wire.Loss{Count: report.Count, Unknown: report.Unknown},
		Patterns: patternsOf(narrow(interestsIn(report.Patterns), imports, natsHop)),
	}
	p.Via, err = parseVia(m)
	return p, err
}

// fromNATS returns a parcel of one message. That of a stock client takes the next number from stock.
func fromNATS(m *nats.Msg, stock *wire.Packer) (p wire.Parcel, err error) {
	record := wire.Record{Subject: m.Subject, Reply: m.Reply}
	if len(m.Data) == 0 {
		m.Data = []byte("{}")
	}
	if record.Body, err = wire.BodyFromJSON(m.Data); err != nil {
		return p, err
	}
	if err := record.Check(); err != nil {
		return p, err
	}
	if !fromRouter(m) {
		stock.Add(record)
		return stock.Seal(), nil
	}
	p = wire.Parcel{Mask: 1, Records: string(wire.AppendRecord(nil, record))}
	if p.Source, err = uuid.Parse(m.Header.Get(sourceHeader)); err != nil {
		return p, badHeader(sourceHeader, err)
	}
	if p.First, err = strconv.ParseUint(m.Header.Get(seqHeader), 10, 62); err != nil {
		return p, badHeader(seqHeader, err)
	}
	p.Via, err = parseVia(m)
	return p, err
}

func badHeader(name string, err error) error {
	return fmt.Errorf("%w: header %s: %w", fault.ErrInvalid, name, err)
}
