# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# The guest's file system, from the options of tools/vm/run. It is several cpio archives end to
# end, so that the host's files go in where they lie, without a copy.

# Debian's static busybox runs its applets in preference to PATH. That suits init; the command
# gets the dynamic one, which lacks su.
fetch_base()
{
	local name

	apt_open "$1"
	apt_unpack static busybox-static
	apt_unpack dynamic busybox
	mkdir -p entry/{.vm,dev,etc,home/user,proc,root,run,sys,tmp,usr/local/bin}
	for name in bin sbin lib lib32 lib64; do
		mkdir "entry/usr/$name"
		ln -s "usr/$name" "entry/$name"
	done
	find static -path '*/bin/busybox' -exec cp {} entry/.vm/ \;
	find dynamic -path '*/bin/busybox' -exec cp {} entry/usr/bin/ \;
	ln -s ../../.vm/busybox entry/usr/bin/su
	if [ "$1" = arm64 ]; then
		apt_unpack libc libc6 libgcc-s1
		cp -a libc/lib/. entry/usr/lib/
	fi
}

# archive [CPIO_OPTION]... <NUL_SEPARATED_PATHS
archive()
{
	cpio --quiet --null --create --format=newc --owner=+0:+0 --io-size=65536 "$@"
}

archive_directory()
{
	(cd "$1" && find . -mindepth 1 -print0 | archive)
}

# Prints the shared libraries that the files under the given paths need, NUL-separated.
libraries()
{
	local needs=$work/ldd

	find -H "$@" -type f \( -perm /111 -o -name '*.so*' \) -print0 |
		xargs -0r ldd >"$needs" 2>/dev/null || true
	sed -n 's/^\t\(.*\) => not found$/warning: a copied program needs \1, which ldd cannot find/p' \
		"$needs" | sort -u >&2
	sed -n 's/^\t\(.* => \)\?\(.*\/.*\) (0x[0-9a-f]*)$/\2/p' "$needs" | sort -u |
		xargs -d '\n' -r realpath -zs --
}

# Quotes words for the guest's shell, which does not know all the forms that bash's %q prints.
quote()
{
	local word escape="'\\''"

	for word; do
		printf "'%s' " "${word//\'/"$escape"}"
	done
}

write_job()
{
	local variable

	for variable in token load unload ports; do
		echo "$variable=$(quote "${!variable}")"
	done
	echo "directory=$(quote "$PWD")"
	echo "export HOME=/root USER=root UNSAFEOBJ_GUEST=$(quote "$name")"
	echo "export PATH=/usr/local/bin:/usr/sbin:/usr/bin"
	[ -z "${LD_LIBRARY_PATH-}" ] || echo "export LD_LIBRARY_PATH=$(quote "$LD_LIBRARY_PATH")"
	echo "set -- $(quote "${command[@]}")"
}

write_accounts()
{
	printf '%s\n' root:x:0:0::/root:/bin/sh user:x:1000:1000::/home/user:/bin/sh \
		nobody:x:65534:65534::/:/bin/sh >"$1/passwd"
	printf '%s\n' root:x:0: unsafeobj:x:999:user user:x:1000: nogroup:x:65534: >"$1/group"
	echo '127.0.0.1 localhost' >"$1/hosts"
}

# Prints the paths that the guest takes from the host, NUL-separated.
host_paths()
{
	local file

	[ ${#copies[@]} -eq 0 ] || printf '%s\0' "${copies[@]}"
	[ "$arch" = amd64 ] || return 0
	libraries "$base/usr/bin/busybox" "${copies[@]}"
	# glibc loads libgcc_s by itself, when a thread exits or is cancelled.
	for file in /etc/ld.so.cache /lib/x86_64-linux-gnu/libgcc_s.so.1; do
		[ ! -f "$file" ] || printf '%s\0' "$file"
	done
}

write_initramfs()
(
	stage=$work/stage
	base=$(cached "busybox-$arch" fetch_base "$arch")
	umask 022
	mkdir -p "$stage"/{.vm/modules,etc,usr/local/bin}
	cp -P "$base"/{bin,sbin,lib,lib32,lib64} "$stage"
	mkdir "$stage"/usr/{bin,sbin,lib,lib32,lib64}
	install -m 755 "$VM/init" "$stage/init"
	[ -z "$module" ] || install -m 644 "$module" "$stage/unsafeobj.ko"
	[ ${#drivers[@]} -eq 0 ] || cp "${drivers[@]}" "$stage/.vm/modules"
	write_job >"$stage/.vm/job"
	write_accounts "$stage/etc"

	# Programs keep their own paths, against which $ORIGIN finds their libraries.
	copies+=("${programs[@]}")
	host_paths | sort -zu >"$work/paths"
	xargs -0r dirname -z <"$work/paths" | sed -z 's/^/./' | (cd "$stage" && xargs -0r mkdir -p)
	[ ${#programs[@]} -eq 0 ] || ln -s "${programs[@]}" "$stage/usr/local/bin"

	archive_directory "$base"
	archive_directory "$stage"
	archive --dereference <"$work/paths"
	[ ${#copies[@]} -eq 0 ] || find -H "${copies[@]}" -mindepth 1 -print0 | archive
)
