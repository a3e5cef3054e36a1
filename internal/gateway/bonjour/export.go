package bonjour

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/lookup"
)

// A record should change no more than ten times a minute (RFC 6762 §8.4).
const (
	updateGap   = 6 * time.Second
	updateBurst = 3
)

type exportKey struct {
	id          uuid.UUID
	serviceType string
}

type export struct {
	publication *dnssd.Publication
	instance    dnssd.Instance
	updates     *rate.Limiter
}

// An exporter keeps the publications in step with the items of some types.
type exporter struct {
	warner
	endpoint *dnssd.Endpoint
	types    []string
	caches   []*lookup.Cache // one for each type
	exports  map[exportKey]*export
}

func runExports(ctx context.Context, client *lookup.Client, endpoint *dnssd.Endpoint, types []string) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	x := &exporter{warner: newWarner(client.Logger()), endpoint: endpoint, types: types, exports: map[exportKey]*export{}}
	changed := wake.NewSignal()
	for _, name := range types {
		cache, err := client.NewCache(lookup.Type(name))
		if err != nil {
			return err
		}
		defer cache.Close()
		x.caches = append(x.caches, cache)
		tasks.Go(func() { relayChanges(ctx, cache, changed) })
	}
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		case <-retry:
		}
		if retry = nil; !x.publish(x.wanted()) {
			retry = time.After(time.Second)
		}
		wake.Within(ctx, pace, nil)
	}
}

func relayChanges(ctx context.Context, cache *lookup.Cache, to wake.Signal) {
	for ctx.Err() == nil {
		changed := cache.Changed()
		to.Notify()
		_ = wake.On(ctx, changed) // the loop checks
	}
}

// wanted lists what should be published. Past the limit, what is published already stays.
func (x *exporter) wanted() map[exportKey]dnssd.Instance {
	wanted := map[exportKey]dnssd.Instance{}
	var newcomers []exportKey
	for i, cache := range x.caches {
		for _, item := range slices.DeleteFunc(cache.Lookup(lookup.Template{}), importedItems.Matches) {
			in, leftOut, err := instanceOf(item, x.types[i])
			if err != nil {
				x.warn("an item is not exported to DNS-SD", "name", item.Name, "id", item.ID, "error", err)
				continue
			}
			if leftOut != nil {
				x.warn("an item is exported without the attributes that TXT cannot carry", "name", item.Name, "attributes", leftOut)
			}
			key := exportKey{item.ID, in.Type}
			if _, twice := wanted[key]; !twice && x.exports[key] == nil {
				newcomers = append(newcomers, key)
			}
			wanted[key] = in
		}
	}
	if excess := len(wanted) - maxExports; excess > 0 {
		x.warn("some items are not exported to DNS-SD", "error", fault.Limit("exported items", len(wanted), maxExports))
		for _, key := range newcomers[len(newcomers)-excess:] {
			delete(wanted, key)
		}
	}
	separateNamesakes(wanted)
	return wanted
}

// separateNamesakes renames all that share a name, so that it never passes from one item to another.
func separateNamesakes(instances map[exportKey]dnssd.Instance) {
	bearers := map[[2]string][]exportKey{}
	for key, in := range instances {
		name := [2]string{foldASCII(in.Name), in.Type}
		bearers[name] = append(bearers[name], key)
	}
	for _, keys := range bearers {
		if len(keys) == 1 {
			continue
		}
		for _, key := range keys {
			in := instances[key]
			in.Name = withID(in.Name, key.id)
			instances[key] = in
		}
	}
}

// publish reports false if some update has to wait for its turn.
func (x *exporter) publish(wanted map[exportKey]dnssd.Instance) (done bool) {
	for key, e := range x.exports {
		if in, ok := wanted[key]; !ok || in.Name != e.instance.Name {
			e.publication.Close()
			delete(x.exports, key)
		}
	}
	done = true
	for key, in := range wanted {
		var err error
		switch e := x.exports[key]; {
		case e == nil:
			e = &export{instance: in, updates: rate.NewLimiter(rate.Every(updateGap), updateBurst)}
			if e.publication, err = x.endpoint.Publish(in); err == nil {
				x.exports[key] = e
			}
		case reflect.DeepEqual(in, e.instance):
		case e.updates.Allow():
			e.instance = in
			if err = e.publication.Update(in); err != nil {
				e.publication.Close()
				delete(x.exports, key)
			}
		default:
			done = false
		}
		if err != nil {
			x.warn("an item is not exported to DNS-SD", "name", in.Name, "id", key.id, "error", err)
		}
	}
	return done
}
