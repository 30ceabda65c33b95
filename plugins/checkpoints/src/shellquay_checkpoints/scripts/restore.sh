# Applies a restore to the workspace. Each file is first written to a private staging folder with its final mode,
# and then renamed into place. If the script is killed, every file is complete, in either its old or its new
# version. When a step fails for a path, the path is recorded and the restore continues.

lock=$store/restoring

# The lock file contains "PID WORK_ID". It is stale if that process has exited, or if the file hasn't been modified
# for five minutes.
take_lock() {
	for _ in 1 2 3; do
		if (set -C && echo "$$ ${work##*/}" >"$lock") 2>/dev/null; then return; fi
		pid= name=
		read -r pid name <"$lock" || sleep 1
		if is_running "$pid" && [ -n "$(find "$lock" -mmin -5)" ]; then exit 4; fi
		[ -z "$name" ] || rm -rf "$root/$staging_prefix$name" "$store/work/$name"
		rm -f "$lock"
	done
	die "Can't write $lock."
}

begin() {
	take_lock
	staging_dir=$work/staging
	trap 'rm -rf "$staging_dir" "$work" "$lock"' EXIT
	mkdir -p "$work"
	exists "$root" || { (umask 022 && mkdir -p "${root%/*}/") && mkdir "$root"; }
	enter_workspace
	# A rename is atomic only within one file system.
	[ ! -w "$root" ] || staging_dir=$root/$staging_prefix${work##*/}
	write_list failed
	write_list owner-not-restored
	write_list errors
}

# Takes the blob ids of the files to be deleted or overwritten, and exits unless the store has them all.
require_saved() {
	[ $# != 0 ] || return 0
	printf '%s\n' "$@" | git cat-file --batch-check >"$work/saved"
	if grep missing "$work/saved" >/dev/null; then
		rm -f "$store/scans/$scope"
		die "The checkpoint storage is missing the contents of some current files, so nothing was changed. Try again."
	fi
}

# Takes index entries, and checks them out into the staging folder.
stage_files() {
	mkdir "$staging_dir"
	export GIT_INDEX_FILE="$work/staged"
	print_list "$@" | git update-index -z --index-info
	cd "$staging_dir"
	GIT_WORK_TREE=$staging_dir git checkout-index --all
}

# Takes NAME PATH pairs of files that were saved as reflinks.
stage_clones() {
	while [ $# != 0 ]; do
		mkdir -p "$(dirname "./$2.")"
		clone "$store/clones/$1" "./$2" || cp "$store/clones/$1" "./$2"
		shift 2
	done
}

# set_permissions MODE UID GID PATH...: MODE is "-" for symlinks.
#
# If the owner or group can't be restored, the mode bits that would give rights to the wrong user or group are
# cleared.
set_permissions() {
	mode=$1 user=$2 group=$3
	shift 3
	mask=07777
	if ! chown -h "$user:$group" "$@" 2>/dev/null; then
		mask=03777
		chgrp -h "$group" "$@" 2>/dev/null || mask=01707
		print_list "$@" >>"$work/owner-not-restored"
	fi
	# With five digits, GNU chmod clears a folder's set-group-ID bit too.
	[ "$mode" = - ] || chmod "$(printf %05o $((mode & mask)))" "$@"
}

# set_folder_permissions MODE UID GID PATH...: with an empty UID, only the mode is set.
set_folder_permissions() {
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
	elif ! set_permissions "$mode" "$user" "$group" "$@" 2>>"$work/errors"; then
		print_list "$@" >>"$work/failed"
	fi
}

enter_parent() {
	name=${1##*/}
	case $1 in
	*/*) enter "${root%/}/${1%/*}" ;;
	*) enter "$root" ;;
	esac
}

# Takes the index entries of the next files to delete or overwrite, and sets $modified to those that have changed
# since the snapshot. It also touches the lock file, so that the lock doesn't become stale.
verify() {
	echo >>"$lock"
	cd "$root"
	export GIT_INDEX_FILE="$work/expected"
	rm -f "$GIT_INDEX_FILE"
	print_list "$@" | git update-index -z --index-info
	git ls-files -z --modified >"$work/modified"
	modified=
	[ ! -s "$work/modified" ] || modified=$(xargs -0 printf '//%s//' <"$work/modified")
}

# Takes NAME PATH pairs, and adds to $modified the files that are no longer as they were when they were reflinked.
verify_clones() {
	while [ $# != 0 ]; do
		{ [ -f "$store/clones/$1" ] && matches_clone "$1" "$2"; } || modified=$modified//$2//
		shift 2
	done
}

unmodified() { case $modified in *"//$1//"*) false ;; esac; }
absent() { ! exists "./$name"; }
record_failure() { print_list "$1" >>"$work/failed"; }

# delete, overwrite and create each take paths that are in one folder. They change into that folder first, so that
# replacing a parent with a symlink can't redirect them.
delete() {
	enter_parent "$1" || { print_list "$@" >>"$work/failed" && return; }
	for path; do
		shift
		if unmodified "$path"; then
			set -- "$@" "./${path##*/}"
		elif exists "./${path##*/}"; then
			record_failure "$path"
		fi
	done
	[ $# = 0 ] || rm -f "$@" 2>>"$work/errors" || for file; do
		if exists "$file"; then record_failure "${path%"${path##*/}"}${file#./}"; fi
	done
}

overwrite() { move_into_place unmodified "$@"; }
create() { move_into_place absent "$@"; }

move_into_place() {
	precondition=$1
	shift
	enter_parent "$1" || { print_list "$@" >>"$work/failed" && return; }
	for path; do
		shift
		name=${path##*/}
		if "$precondition" "$path"; then set -- "$@" "$staging_dir/$path"; else record_failure "$path"; fi
	done
	[ $# = 0 ] || mv -f "$@" . 2>>"$work/errors" || for file; do
		if exists "$file"; then record_failure "${file#"$staging_dir/"}"; fi
	done
}

# These two functions take folders of equal depth. rmdir leaves any folder that isn't empty.
remove_folders() { run_on_folders rmdir "$@" 2>/dev/null; }

make_folders() {
	run_on_folders mkdir "$@" 2>>"$work/errors"
	for path; do
		{ enter_parent "$path" && [ -d "./$name" ] && [ ! -h "./$name" ]; } || record_failure "$path"
	done
}

run_on_folders() {
	program=$1
	shift
	for path; do
		shift
		if enter_parent "$path"; then set -- "$@" "./$path"; fi
	done
	cd "$root"
	[ $# = 0 ] || "$program" "$@" || :
}

remove_staging_dir() {
	cd "$root"
	rm -rf "$staging_dir"
}

finish() {
	cat "$work/failed"
	next_section
	cat "$work/owner-not-restored"
	next_section
	head -n 1 "$work/errors"
}
