#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# The storm under swap, with huge shmem pages and with CPU hotplug. It needs the checking kernel.
# shellcheck disable=SC2317 # check calls the functions
# shellcheck source=tests/guest/tap
. "$(dirname "$0")/../guest/tap"

vmstat()
{
	awk -v key="$1" '$1 == key { print $2 }' /proc/vmstat
}

# storm_while NAME COMMAND: the storm passes while the command runs again and again.
storm_while()
{
	rm -f stop
	while [ ! -e stop ]; do $2; done &
	run storm 40
	touch stop
	wait
	check "$1" ended 0
}

reclaim()
{
	echo 8M >/sys/fs/cgroup/storm/memory.reclaim
	sleep 0.3
} 2>/dev/null

replug()
{
	echo 0 >/sys/devices/system/cpu/cpu1/online && echo 1 >/sys/devices/system/cpu/cpu1/online &&
		touch replugged
	sleep 0.2
}

echo 256M >/sys/block/zram0/disksize
mkswap /dev/zram0 >/dev/null && swapon /dev/zram0
mkdir /sys/fs/cgroup/storm && echo $$ >/sys/fs/cgroup/storm/cgroup.procs
storm_while "the storm under swap" reclaim
check "pages went to swap and came back" test "$(vmstat pswpout)" -gt 0 -a "$(vmstat pswpin)" -gt 0
run test-mapping
check "mappings under swap" ended 0
echo $$ >/sys/fs/cgroup/cgroup.procs
rmdir /sys/fs/cgroup/storm
swapoff /dev/zram0

# "always" does not reach a heap; "force", which is for testing, does.
huge=/sys/kernel/mm/transparent_hugepage/shmem_enabled
echo always >$huge
run test-mapping
check "mappings with shmem_enabled=always" ended 0
echo force >$huge
before=$(vmstat thp_file_alloc)
run storm 40
check "the storm on huge pages" ended 0
check "huge pages were used" test "$(vmstat thp_file_alloc)" -gt "$before"
echo never >$huge

storm_while "the storm while a CPU comes and goes" replug
check "the CPU did come and go" test -e replugged
finish
