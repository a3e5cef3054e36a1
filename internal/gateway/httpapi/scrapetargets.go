package httpapi

import (
	"strings"

	"github.com/djinn/djinn/internal/base/lazy"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

const labelPrefix = "__meta_djinn_"

// scrapeProtocols are the endpoints that may serve metrics, likeliest first.
var scrapeProtocols = []string{"metrics", "http", "https", "tcp"}

var notInLabelName = lazy.Regexp(`[^a-zA-Z0-9_]`)

// A targetGroup is one element of an answer to Prometheus's http_sd.
type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

func (g *Gateway) prometheusTargets(x *exchange) error {
	protocols := scrapeProtocols
	if x.request.Params.Has("protocol") {
		protocols = x.request.Params["protocol"]
	}
	listing, err := x.request.Services()
	if err != nil {
		return err
	}
	var groups []targetGroup
	for _, item := range listing.Items {
		if group, ok := targetOf(item, protocols); ok {
			groups = append(groups, group)
		}
	}
	return x.reply(groups)
}

// targetOf gives an item one target, however many addresses it has, so that it is scraped once.
func targetOf(item lookup.Item, protocols []string) (targetGroup, bool) {
	for _, protocol := range protocols {
		if addrs := item.Addrs(protocol); len(addrs) > 0 {
			labels := labelsOf(item)
			if protocol == "https" {
				labels["__scheme__"] = "https"
			}
			return targetGroup{Targets: addrs[:1], Labels: labels}, true
		}
	}
	return targetGroup{}, false
}

// labelsOf keeps all that a device says under labelPrefix, where it cannot steer the scrape.
// Of two fields that give one label name, the first stands.
func labelsOf(item lookup.Item) map[string]string {
	labels := map[string]string{
		labelPrefix + "id":    item.ID.String(),
		labelPrefix + "name":  item.Name,
		labelPrefix + "type":  item.Types[0],
		labelPrefix + "types": "," + strings.Join(item.Types, ",") + ",",
	}
	for _, attribute := range item.Attributes {
		prefix := labelPrefix + "attr_"
		if attribute.Type() != shape.PlainAttributes {
			prefix += attribute.Type() + "_"
		}
		for field, value := range attribute.Fields() {
			name := notInLabelName().ReplaceAllLiteralString(prefix+field, "_")
			if _, taken := labels[name]; !taken {
				labels[name] = labelValue(value)
			}
		}
	}
	return labels
}

// labelValue writes a list with commas all round, as relabelling rules expect.
func labelValue(value tuple.Value) string {
	if value.Kind() != tuple.KindList {
		return value.String()
	}
	var text strings.Builder
	for element := range value.Elements() {
		text.WriteString("," + element.String())
	}
	return text.String() + ","
}
