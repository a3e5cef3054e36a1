#!/bin/bash
# A LAN of network namespaces for trying Djinn by hand. Nothing on it can reach
# this machine's network. It needs root and the packages in .ci/packages/lab.txt.
set -euo pipefail

usage() {
	cat >&2 <<-END
		usage: lab.sh LAB up HOST...       add hosts, at 10.77.1.1, 10.77.1.2, ...
		       lab.sh LAB on HOST CMD...   run a command on a host
		       lab.sh LAB avahi HOST       start Avahi on a host
		       lab.sh LAB unplug HOST      pull its cable
		       lab.sh LAB plug HOST        put it back
		       lab.sh LAB down             kill what runs in the lab, and remove it
		LAB and HOST are names of your choice: letters, digits and _.
	END
	exit 2
}

name_pattern='^[A-Za-z0-9_]+$'
[[ $# -ge 2 && $1 =~ $name_pattern ]] || usage
lab=djinn-$1 verb=$2
shift 2
dir=/run/$lab # holds each host's home directory

fail() { echo "lab.sh: $*" >&2; exit 1; }

# port HOST prints the name of the host's port on the bridge.
port() { cat "$dir/$1/port" 2>/dev/null || fail "the lab has no host \"$1\""; }

up() {
	if [[ ! -d $dir ]]; then
		ip netns add "$lab"
		mkdir "$dir"
		ip -n "$lab" link add lan up type bridge mcast_snooping 0
	fi
	for host; do
		[[ $host =~ $name_pattern ]] || usage
		ip netns add "$lab.$host"
		mkdir "$dir/$host"
		local number
		number=$(ls "$dir" | wc -l)
		echo "port$number" >"$dir/$host/port"
		ip netns exec "$lab.$host" sh -c 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
		ip -n "$lab" link add "port$number" index $((1000 + number)) up master lan type veth peer name lan0 netns "$lab.$host"
		ip -n "$lab.$host" -batch - <<-END
			link set lo up
			link set lan0 up
			addr add 10.77.1.$number/24 dev lan0
			route add 224.0.0.0/4 dev lan0
		END
		echo "$host 10.77.1.$number"
	done
}

# on replaces this shell with the command, so that signals reach it.
on() {
	(($# >= 2)) || usage
	port "$1" >/dev/null
	export HOME=$dir/$1 DBUS_SYSTEM_BUS_ADDRESS=unix:path=$dir/$1/dbus
	unset XDG_STATE_HOME XDG_CONFIG_HOME
	exec ip netns exec "$lab.$1" unshare --uts sh -c 'hostname "$0" && exec "$@"' "$@"
}

avahi() {
	port "$1" >/dev/null
	local home=$dir/$1
	cat >"$home/dbus.conf" <<-END
		<busconfig>
		  <listen>unix:path=$home/dbus</listen>
		  <policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy>
		</busconfig>
	END
	printf '[wide-area]\nenable-wide-area=no\n' >"$home/avahi.conf"
	(on "$1" dbus-daemon --fork --config-file "$home/dbus.conf")
	# The daemon's own files have fixed names, so they go on a mount that only it sees.
	mkdir -p /run/avahi-daemon
	(on "$1" sh -c 'mount -t tmpfs none /run/avahi-daemon && exec avahi-daemon --daemonize --no-drop-root --no-chroot --no-rlimits --file "$0"' "$home/avahi.conf")
}

down() {
	[[ -d $dir ]] || fail "there is no such lab"
	for host in $(ls "$dir"); do
		ip netns pids "$lab.$host" | xargs -r kill -KILL || true # Some end by themselves meanwhile.
		ip netns delete "$lab.$host"
	done
	ip netns delete "$lab"
	rm -r "$dir"
}

case $verb:$# in
up:* | on:* | avahi:1 | down:0) "$verb" "$@" ;;
unplug:1) cable=$(port "$1") && ip -n "$lab" link set "$cable" down ;;
plug:1) cable=$(port "$1") && ip -n "$lab" link set "$cable" up ;;
*) usage ;;
esac
