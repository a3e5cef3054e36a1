#!/usr/bin/env python3
"""An oven, written with the djinn package.

"djinn call oven" lists its methods, and "djinn sub 'oven.*.target'" follows its temperature.
"""

import argparse
import contextlib
from collections.abc import Callable

import djinn

MAX_CELSIUS = 300


class Oven:
    def __init__(self, announce: Callable[[float], object]) -> None:
        self._announce = announce

    def heat(self, celsius: float) -> str:
        """Sets the temperature."""
        if celsius > MAX_CELSIUS:
            raise djinn.Error(f"the most is {MAX_CELSIUS} °C", code="oven.hot")
        self._announce(celsius)
        return f"heating to {celsius}"


parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("--name", default="left", help="the oven's name")
parser.add_argument("--group", help="the group to join")
parser.add_argument("--iface", help="the interface to keep to, such as lo")
args = parser.parse_args()

with contextlib.suppress(KeyboardInterrupt), djinn.join(group=args.group, iface=args.iface) as node:
    oven = Oven(lambda celsius: node.publish(f"oven.{args.name}.target", celsius=celsius))
    node.register("oven", name=args.name, attributes={"max": MAX_CELSIUS}, methods=oven)
    node.serve_forever()
