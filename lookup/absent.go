package lookup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/history"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// maxMissingServers bounds the departures of servers that an inquiry looks at.
const maxMissingServers = 16

// gather notes the servers that are listed and not in reach. A client that has just started gives them a moment.
func (in *inquiry) gather(ctx context.Context) {
	listed, _ := in.client.Lookup(ctx, Type(catalog.RegistrarType)) // What fails here fails the inquiry too.
	patience := time.After(stragglerWait)
	for waits := time.Since(in.client.started) < time.Second; ; {
		current, changed := in.client.finder.Current()
		if len(current) > 0 {
			in.registrars = current
		}
		if in.unreached = slices.DeleteFunc(slices.Clone(listed), in.isAccountedFor); len(in.unreached) == 0 || !waits {
			return
		}
		select {
		case <-changed:
		case <-patience:
			waits = false
		case <-ctx.Done():
			return
		}
	}
}

// isAccountedFor reports whether a server is one of those asked, or shares no group with them.
func (in *inquiry) isAccountedFor(server Item) bool {
	field, _ := server.Field("Registrar.groups")
	groups := slices.Collect(field.Elements())
	inGroup := func(r discovery.Registrar) bool {
		return slices.ContainsFunc(groups, func(group tuple.Value) bool { return slices.Contains(in.groupsAt(r), group.String()) })
	}
	return slices.ContainsFunc(in.registrars, func(r discovery.Registrar) bool { return r.ID == server.ID }) || !slices.ContainsFunc(in.registrars, inGroup)
}

// groupsAt returns those of a registrar's groups that the client wants, which are all of them if a locator alone chose it.
func (in *inquiry) groupsAt(r discovery.Registrar) []string {
	wanted := wire.OutlookOf(in.client.finder).Groups
	if slices.ContainsFunc(r.Groups, func(group string) bool { return slices.Contains(wanted, group) }) {
		return wanted
	}
	return r.Groups
}

// absences names each server that should have been asked and was not: one that is listed, one that
// has lately gone missing, or one that a locator names.
func (in *inquiry) absences(ctx context.Context) (notes []string) {
	named := slices.Clone(in.unreached)
	for _, server := range in.unreached {
		notes = append(notes, fmt.Sprintf("the server on %s is listed, but is not in reach", server.Name))
	}
	for _, went := range in.missingServers(ctx) {
		if !slices.ContainsFunc(in.unreached, func(server Item) bool { return server.ID == went.ID }) {
			named = append(named, went.Item)
			notes = append(notes, fmt.Sprintf("the server on %s went missing at %s", went.Item.Name, went.Time.Local().Format(time.DateTime+" MST")))
		}
	}
	for _, locator := range wire.OutlookOf(in.client.finder).Unreached {
		isAt := func(server Item) bool { return slices.Contains(server.Addrs(""), locator) }
		wasAsked := func(r discovery.Registrar) bool { return r.Addr == locator }
		if !slices.ContainsFunc(named, isAt) && !slices.ContainsFunc(in.registrars, wasAsked) {
			notes = append(notes, fmt.Sprintf("the server at %s is not in reach", locator))
		}
	}
	return notes
}

// missingServers returns the departures that nobody meant, of servers that have neither come back nor been replaced.
func (in *inquiry) missingServers(ctx context.Context) (missing []PastEvent) {
	departures := &inquiry{client: in.client, registrars: in.answered, request: history.Request{
		Query: Type(catalog.RegistrarType).query, Since: unixNano(in.now().Add(-history.MissingTime)), Limit: maxMissingServers, Gone: true,
	}}
	_ = departures.ask(ctx) // They have just answered. If they no longer do, there is only less to say.
	departures.reports = history.LastDepartures(departures.reports)
	h, _ := departures.result(maxMissingServers)
	for i, went := range h.Events {
		old := catalog.Item(went.Item)
		isLaterOne := func(later PastEvent) bool {
			return slices.ContainsFunc(later.Item.Endpoints, func(e Endpoint) bool { return history.Replaces(later.Item.Name, e.Addr, time.Time{}, old, went.Time) })
		}
		isPresentOne := func(r discovery.Registrar) bool {
			about, err := remote.Call[catalog.About](ctx, routeTo(r), catalog.MethodAbout, nil)
			return err == nil && history.Replaces(r.Host, r.Addr, in.now().Add(-about.Uptime), old, went.Time)
		}
		if !went.Deliberate && !in.isAccountedFor(went.Item) &&
			!slices.ContainsFunc(h.Events[i+1:], isLaterOne) && !slices.ContainsFunc(in.answered, isPresentOne) {
			missing = append(missing, went)
		}
	}
	return missing
}
