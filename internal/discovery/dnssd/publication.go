package dnssd

import (
	"net"
	"time"
)

// A Publication is an instance that an Endpoint answers for.
type Publication struct {
	endpoint *Endpoint
	service  *service
	closed   bool
}

// Publish probes for the instance's name, announces it, and answers for it. It
// does not wait. If the name is taken, "Name (2)" and so on are tried.
func (e *Endpoint) Publish(in Instance) (*Publication, error) {
	in, err := in.checked()
	if err != nil {
		return nil, err
	}
	p := &Publication{endpoint: e}
	if err := e.do(func(time.Time) { p.service = e.responder.add(in) }); err != nil {
		return nil, err
	}
	return p, nil
}

// Update replaces the instance and announces the difference.
func (p *Publication) Update(in Instance) error {
	in, err := in.checked()
	if err != nil {
		return err
	}
	return p.do(func(_ time.Time, r *responder) { r.update(p.service, in) })
}

// Announce multicasts the instance once more, unless that is about to happen.
func (p *Publication) Announce() {
	_ = p.do(func(now time.Time, r *responder) { r.repeat(now, p.service) })
}

// Close says goodbye for the instance.
func (p *Publication) Close() {
	_ = p.do(func(_ time.Time, r *responder) {
		r.remove(p.service)
		p.closed = true
	})
}

func (p *Publication) do(change func(time.Time, *responder)) error {
	err := net.ErrClosed
	_ = p.endpoint.do(func(now time.Time) {
		if !p.closed {
			change(now, p.endpoint.responder)
			err = nil
		}
	})
	return err
}
