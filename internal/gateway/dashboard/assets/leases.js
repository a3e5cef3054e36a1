// Lease countdowns. The server is asked only about those on the page.

import { get, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { isCutOff } from "./model.js";
import { duration } from "./parts.js";

let known = new Map();

export function leaseMeter(id) {
  const meter = h("span.lease", { "data-service": id }, h("span.lease-bar", null, h("span")), h("span.lease-text"));
  paint(meter);
  return meter;
}

function paint(meter) {
  const lease = isCutOff() ? null : known.get(meter.dataset.service);
  const left = lease?.term ? Math.max(0, lease.remaining - (performance.now() - lease.seen) / 1000) : null;
  meter.dataset.state = left === null ? "none" : left < lease.term / 3 ? "late" : "held";
  meter.firstChild.firstChild.style.width = left === null ? "0" : `${Math.min(100, (100 * left) / lease.term)}%`;
  const text = isCutOff() ? "not known" : !lease ? "" : left === null ? "no expiry" : duration(left);
  if (meter.lastChild.textContent !== text) fill(meter.lastChild, text);
}

export function runCountdowns(signal) {
  const meters = () => [...document.querySelectorAll(".lease")];
  poll(signal, 500, () => meters().forEach(paint));
  poll(signal, 750, async () => {
    const service = [...new Set(meters().map((meter) => meter.dataset.service))].slice(0, 150);
    if (service.length === 0) return;
    // The banner tells of a server that does not answer.
    const leases = await get("leases", { query: { service }, signal }).catch(() => []);
    const seen = performance.now();
    known = new Map(leases.map((lease) => [lease.service, { ...lease, seen }]));
  });
}
