# Changing the workspace. Every file is first written in a private folder, with its final mode, and
# then renamed into place. So a kill at any moment leaves each file whole, either old or new.
# A step that fails notes its path, and the rest goes on.

lock=$store/restoring

# The lock holds "PID NAME". It is stale once that process is gone or has been silent for five minutes.
take_lock() {
	for _ in 1 2 3; do
		if (set -C && echo "$$ ${work##*/}" >"$lock") 2>/dev/null; then return; fi
		pid= name=
		read -r pid name <"$lock" || sleep 1
		if [ -n "$pid" ] && kill -0 "$pid" 2>/dev/null && [ -n "$(find "$lock" -mmin -5)" ]; then exit 4; fi
		[ -z "$name" ] || rm -rf "$root/$stage_prefix$name" "$store/work/$name"
		rm -f "$lock"
	done
	die "Can't write $lock."
}

begin() {
	take_lock
	stage=$work/stage
	trap 'rm -rf "$stage" "$work" "$lock"' EXIT
	mkdir -p "$work"
	exists "$root" || { (umask 022 && mkdir -p "${root%/*}/") && mkdir "$root"; }
	enter_workspace
	# A rename is atomic only within one file system.
	[ ! -w "$root" ] || stage=$root/$stage_prefix${work##*/}
	list failed
	list disowned
	list errors
}

# Takes the blobs of all that will be deleted or overwritten.
require_saved() {
	[ $# != 0 ] || return 0
	printf '%s\n' "$@" | git cat-file --batch-check >"$work/saved"
	if grep missing "$work/saved" >/dev/null; then
		rm -f "$store/scans/$scope"
		die "The storage has lost some of the present files' contents, so nothing was changed. Try again."
	fi
}

# Takes index entries.
write_stage() {
	mkdir "$stage"
	export GIT_INDEX_FILE="$work/staged"
	items "$@" | git update-index -z --index-info
	cd "$stage"
	GIT_WORK_TREE=$stage git checkout-index --all
}

# set_access MODE UID GID PATH...: a MODE of "-" is for symlinks.
# Where the owner or group can't be given back, the bits that would favour the wrong one are left off.
set_access() {
	mode=$1 user=$2 group=$3
	shift 3
	mask=07777
	if ! chown -h "$user:$group" "$@" 2>/dev/null; then
		mask=03777
		chgrp -h "$group" "$@" 2>/dev/null || mask=01707
		items "$@" >>"$work/disowned"
	fi
	# With five digits, GNU chmod clears a folder's set-group-ID bit too.
	[ "$mode" = - ] || chmod "$(printf %05o $((mode & mask)))" "$@"
}

# folder_access MODE UID GID PATH...: an empty UID leaves the owner alone.
folder_access() {
	mode=$1 user=$2 group=$3
	shift 3
	for path; do
		shift
		if enter_parent "$path" && [ -d "./$name" ] && [ ! -h "./$name" ]; then set -- "$@" "./$path"; fi
	done
	cd "$root"
	if [ $# = 0 ]; then
		return
	elif [ -z "$user" ]; then
		chmod "$mode" "$@" 2>/dev/null || :
	elif ! set_access "$mode" "$user" "$group" "$@" 2>>"$work/errors"; then
		items "$@" >>"$work/failed"
	fi
}

enter_parent() {
	name=${1##*/}
	case $1 in
	*/*) enter "${root%/}/${1%/*}" ;;
	*) enter "$root" ;;
	esac
}

# Takes the index entries of the next few files to go, and notes those that no longer match them.
verify() {
	echo >>"$lock"
	cd "$root"
	export GIT_INDEX_FILE="$work/expected"
	rm -f "$GIT_INDEX_FILE"
	items "$@" | git update-index -z --index-info
	git ls-files -z --modified >"$work/modified"
	modified=
	[ ! -s "$work/modified" ] || modified=$(xargs -0 printf '//%s//' <"$work/modified")
}

unmodified() { case $modified in *"//$1//"*) false ;; esac; }
vacant() { ! exists "./$name"; }
fail() { items "$1" >>"$work/failed"; }

# Each of the next three takes paths in one folder, and works from inside it, where no symlink can
# lead it elsewhere.
delete() {
	enter_parent "$1" || { items "$@" >>"$work/failed" && return; }
	for path; do
		shift
		if unmodified "$path"; then
			set -- "$@" "./${path##*/}"
		elif exists "./${path##*/}"; then
			fail "$path"
		fi
	done
	[ $# = 0 ] || rm -f "$@" 2>>"$work/errors" || for file; do
		if exists "$file"; then fail "${path%"${path##*/}"}${file#./}"; fi
	done
}

overwrite() { move_in unmodified "$@"; }
create() { move_in vacant "$@"; }

move_in() {
	allowed=$1
	shift
	enter_parent "$1" || { items "$@" >>"$work/failed" && return; }
	for path; do
		shift
		name=${path##*/}
		if "$allowed" "$path"; then set -- "$@" "$stage/$path"; else fail "$path"; fi
	done
	[ $# = 0 ] || mv -f "$@" . 2>>"$work/errors" || for file; do
		if exists "$file"; then fail "${file#"$stage/"}"; fi
	done
}

# These two take folders of one depth. rmdir refuses any that isn't empty.
remove_folders() { on_folders rmdir "$@" 2>/dev/null; }

make_folders() {
	on_folders mkdir "$@" 2>>"$work/errors"
	for path; do
		{ enter_parent "$path" && [ -d "./$name" ] && [ ! -h "./$name" ]; } || fail "$path"
	done
}

on_folders() {
	program=$1
	shift
	for path; do
		shift
		if enter_parent "$path"; then set -- "$@" "./$path"; fi
	done
	cd "$root"
	[ $# = 0 ] || "$program" "$@" || :
}

remove_stage() {
	cd "$root"
	rm -rf "$stage"
}

finish() {
	cat "$work/failed"
	next_section
	cat "$work/disowned"
	next_section
	head -n 1 "$work/errors"
}
