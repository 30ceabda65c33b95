# Writes a file, unless it has changed. After the path, the input has a line with the new size, the new SHA-256, the
# old SHA-256 (or `none` for a new file) and a random name; then the new contents. The digests are not arguments,
# since other users can see those, and could use them to test guesses of a password.
#
# The last line of the output is `replaced LINKS`, `created`, `in_place`, `changed`, `moved`, `failed` or
# `damaged FOLDER`. The reason for a failure is on stderr.

read -r size new_digest old_digest name

finish() {
	printf '%s\n' "$*"
	exit
}

fail() {
	printf '%s\n' "$1" >&2
	finish failed
}

has_digest() {
	digest=$({ sha256sum || shasum -a 256 || openssl dgst -sha256 -r; } 2>/dev/null <"$1") ||
		fail 'The file is not readable, or the host has none of sha256sum, shasum and openssl'
	[ "${digest%% *}" = "$2" ]
}

check_unchanged() {
	if [ "$old_digest" = none ]; then
		! exists "$path" || finish changed
	else
		[ ! -L "$path" ] && [ -f "$path" ] && has_digest "$path" "$old_digest" || finish changed
	fi
}

# Make a private folder in $1 and enter it. Relative names in it can't be redirected by renaming that folder.
make_stage() {
	stage=$1/.shellquay-$name.part
	problem=$(mkdir -m 700 "$stage" 2>&1) || return
	trap 'cd / && rm -rf "$stage"' EXIT
	cd "$stage" || finish failed
}

receive() {
	cat >new || finish failed
	has_digest new "$new_digest" || fail 'The contents did not arrive whole'
	# Flush, so that a power failure leaves the old or the new contents. Not every dd can.
	dd if=/dev/null of=new conv=notrunc,fsync 2>/dev/null
}

# Write file $1, of $2 bytes, over the target. Its blocks are not freed first, so the old contents always fit again.
overwrite() { cat "$1" 1<>"$path" && dd if=/dev/null of="$path" bs=1 seek="$2" 2>/dev/null; }

write_in_place() {
	cat "$path" >old || finish failed
	old_size=$(($(wc -c <old)))
	check_unchanged
	trap '' HUP INT PIPE TERM XFSZ
	overwrite new "$size" && finish in_place
	has_digest "$path" "$old_digest" || overwrite old "$old_size" || { trap - EXIT && finish damaged "$stage"; }
	finish failed
}

create() {
	mkdir -p "${path%/*}/" || finish failed
	make_stage "${path%/*}" || fail "$problem"
	receive
	check_unchanged
	mv -f new "$path" || finish failed
	finish created
}

replace() {
	can_write "$path" || fail 'Permission denied'
	set -- $(attributes "$path")
	[ "$1" ] || fail 'The host has no stat program'
	if make_stage "${path%/*}"; then
		# A copy has the file's owner, ACL and extended attributes, as far as cp can keep them.
		cp -a "$path" new 2>/dev/null && [ ! -L new ] && chmod u+w new 2>/dev/null || rm -f new
		receive
		chmod "$1" new 2>/dev/null
		case $(attributes new) in "$1 $2 $3 "*)
			check_unchanged
			# A mount point can't be renamed over.
			mv -f new "$path" 2>/dev/null && finish replaced "$4"
			;;
		esac
	else
		case $problem in *'No space'* | *uota*) fail "$problem" ;; esac
		make_stage "${TMPDIR:-/tmp}" || make_stage /dev/shm || fail "$problem"
		receive
	fi
	write_in_place
}

write() {
	trap exit HUP INT PIPE TERM
	if [ "$old_digest" = none ]; then check_unchanged; fi
	resolve "$path" && [ "$real" = "$path" ] || finish moved
	if [ "$old_digest" = none ]; then create; fi
	[ -f "$path" ] || finish changed
	replace
}

# The input stays open, so `head` marks its end. What a failure leaves of it is read, or the link could drop.
if [ "$size" = 0 ]; then :; else head -c "$size"; fi | {
	(write)
	cat >/dev/null
}
