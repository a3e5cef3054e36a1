package httpapi

import (
	"net/http"

	"github.com/google/uuid"

	"github.com/djinn/djinn/leasing"
)

// A countdown shows a service's lease without its ID, which is the holder's secret.
// It has no figures if the lease has no end.
type countdown struct {
	Service   uuid.UUID `json:"service"`
	Term      *float64  `json:"term,omitempty"`
	Remaining *float64  `json:"remaining,omitempty"`
}

func (g *Gateway) listLeases(x *exchange) error {
	countdowns := []countdown{}
	for _, text := range x.required("service") {
		id := x.serviceID(text)
		switch term, remaining, ok := g.config.Registrar.Lease(id); {
		case ok && term == leasing.Forever:
			countdowns = append(countdowns, countdown{Service: id})
		case ok:
			countdowns = append(countdowns, countdown{id, new(seconds(term)), new(seconds(remaining))})
		}
	}
	if x.err != nil {
		return x.err
	}
	return x.reply(http.StatusOK, countdowns)
}
