package httpapi

// A RouteInfo is what openapi.json must agree with.
type RouteInfo struct {
	Pattern, Params string
	Public          bool
}

func Routes() (infos []RouteInfo) {
	for _, r := range publicRoutes {
		infos = append(infos, RouteInfo{r.pattern, r.params, true})
	}
	for _, r := range guardedRoutes {
		infos = append(infos, RouteInfo{r.pattern, r.params, false})
	}
	return infos
}
