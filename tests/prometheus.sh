#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Checks unsafeobj metrics with Debian's promtool, and has Debian's Prometheus scrape it, both in a
# guest. Prints TAP. Arguments, such as --kernel 6.1, go to tools/vm/run.

# shellcheck source-path=SCRIPTDIR
. "$(dirname -- "$0")/../tools/vm/lib/common.sh"
# shellcheck source=../tools/vm/lib/cache.sh
. "$VM/lib/cache.sh"

# Installing the package would start a service on this machine.
unpack_prometheus()
{
	apt_open amd64
	apt_unpack package prometheus
	mv package/usr/bin/{prometheus,promtool} entry
}

tools=$(cached prometheus unpack_prometheus)
O=$OUT exec "$VM/run" --timeout 300 --copy "$tools" --copy "$ROOT/tests/guest/tap" \
	--copy "$ROOT/tests/metrics/prometheus" "$@" -- sh "$ROOT/tests/metrics/prometheus" "$tools"
