# scripts/release.sh puts djinn, djinn.service and share/ beside a copy of this file.
name: djinn
version: ${VERSION}
arch: ${ARCH}
section: net
priority: optional
maintainer: Djinn maintainers <maintainers@users.noreply.djinn.example>
homepage: https://github.com/djinn/djinn
license: Apache-2.0
description: |-
  service discovery and coordination for a LAN
  Djinn finds services on a LAN and lets them work together, with no
  configuration. This package holds the command, and a unit for the server,
  which "systemctl enable --now djinn" starts.
recommends:
  - procps # for the unit's /bin/kill
contents:
  - {src: djinn, dst: /usr/bin/djinn, file_info: {mode: 0755}}
  - {src: djinn.service, dst: /usr/lib/systemd/system/djinn.service, file_info: {mode: 0644}}
  - {src: default, dst: /etc/default/djinn, type: config, file_info: {mode: 0644}}
  - {src: share, dst: /usr/share, type: tree}
scripts:
  postinstall: postinst
  preremove: prerm
  postremove: postrm
