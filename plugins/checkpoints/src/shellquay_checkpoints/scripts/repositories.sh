# Saves and restores the history of the git repositories in a workspace.
#
# Object files never change, so they are hard-linked into a pool, history/POOL/files. A pool only grows: when git
# removes objects, a new pool is started. Everything else in the git folders goes into history/POOL/STATE.tar.
# $repositories is POOL/STATE, "none" or "unsaved". Paths are relative to /, with one on each line.

# Write the workspace's .git folders and files to `repositories`, with a linked work tree's common folder.
find_repositories() {
	cat "$work/folders" "$work/new-folders" | xargs -0 sh -c '
		newline=$1 && shift
		for p; do
			case $p in *"$newline"*) continue ;; .) p=.git ;; *) p=$p/.git ;; esac
			[ ! -e "$p" ] || [ -h "$p" ] || printf "%s\n" ".$0/$p"
		done' "$root" "$newline" | sort -u >"$work/repositories"
	if [ -f .git ] && common=$(users_git rev-parse --git-common-dir) && common=$(cd -P "$common" && pwd); then
		case $common in "$root"/*) ;; *) printf '%s\n' ".$common" >>"$work/repositories" ;; esac
	fi
	case $root in *"$newline"*) write_list repositories ;; esac
}

# in_git_folders LIST ACTION_FOR_OBJECT_FOLDERS EXPRESSION...
in_git_folders() (
	list=$1 action=$2
	shift 2
	cd /
	set -f
	IFS=$newline
	find $(cat "$list") -name shellquay-replaced -prune -o \
		-type d -name objects ! -path '*/refs/*/objects' ! -path '*/modules/objects' -prune $action -o \
		! -name '*.lock' ! -name FETCH_HEAD "$@"
)

# Takes a scan's folder. The output changes whenever a ref, a log or an index does.
git_fingerprint() {
	{
		[ ! -s "$1/repositories" ] || in_git_folders "$1/repositories" '' -type f -exec cksum {} +
		# A workspace may be a folder inside a repository.
		read_line "$1/git-index"
		case $line in '' | .git/index) ;; *) cksum "$line" ;; esac
	} 2>/dev/null | cksum
}

save_repositories() {
	read -r _ repositories <"$work/state" || :
	if [ ! -s "$work/repositories" ]; then
		repositories=none
	elif ! cmp -s "$work/fingerprint" "$work/fingerprint.new" || [ "${repositories:-none}" = none ] ||
		{ [ "$repositories" = unsaved ] && [ "$retry" = 1 ]; }; then
		pool=${repositories%/*}
		# It runs as a job, because `set -e` has no effect in a condition.
		(save_history "$pool") >"$work/saved" 2>/dev/null &
		if wait $!; then read -r repositories <"$work/saved"; else repositories=unsaved; fi
		rm -rf "$work/history"
	fi
	mv -f "$work/fingerprint.new" "$work/fingerprint"
}

# Refs are saved before objects, so that every saved ref's objects are saved too.
save_history() {
	pool=${1:-none} temp=$work/history
	command -v cksum >/dev/null # Without it, later changes would go unnoticed.
	mkdir "$temp"
	cd /
	while IFS= read -r path; do
		printf '%s %s\n' "$(head_of "$path")" "$(print_list "$path" | stat_paths)"
	done <"$work/repositories" >"$temp/heads"
	in_git_folders "$work/repositories" '' \( -type f -o -type l -o -name refs -prune -o -empty \) -print >"$temp/metadata"
	(set -f && IFS=$newline && tar -cf "$temp/tar" $(cat "$temp/metadata"))
	spend "$temp/tar"

	in_git_folders "$work/repositories" -print -name '' >"$temp/object-folders"
	list_objects | sort >"$temp/objects"
	(cd "$store/history/$pool/files" && find . -type f) | sort >"$temp/pooled"
	if [ ! -d "$store/history/$pool" ] || [ -n "$(comm -13 "$temp/objects" "$temp/pooled" | head -n 1)" ]; then
		# The old pool's files may now be their only copy, so the store must be measured again.
		[ ! -d "$store/history/$pool" ] || echo unknown >>"$store/usage"
		pool=${work##*/}
		: >"$temp/pooled"
	fi
	files=$store/history/$pool/files
	mkdir -p "$files"
	comm -23 "$temp/objects" "$temp/pooled" >"$temp/new"
	[ ! -s "$temp/new" ] || add_to_pool
	state=$pool/${work##*/}
	mv "$temp/heads" "$store/history/$state.heads"
	mv "$temp/tar" "$store/history/$state.tar"
	echo "$state"
}

# Print the commit that is checked out, "unborn" if there is none, or "broken" if the path is not a repository.
head_of() {
	users_git --git-dir="$1" rev-parse -q --verify 'HEAD^{commit}' || case $? in
	1) echo unborn ;;
	*) echo broken ;;
	esac
}

list_objects() {
	while IFS= read -r path; do
		find "$path" -type f ! -name 'tmp_*' ! -name '.tmp-*' ! -name '*.lock' ! -name 'multi-pack-index*' \
			\( ! -path '*/objects/info/*' -o -name alternates \)
	done <"$temp/object-folders"
}

# Count the files' size against $room_kb, and fail if they don't fit.
spend() {
	size=$(du -kc "$@" | tail -n 1 | cut -f 1)
	room_kb=$((room_kb - size))
	[ "$room_kb" -ge 0 ]
	echo "+$size" >>"$store/usage"
}

add_to_pool() {
	sed 's|/[^/]*$||' "$temp/new" | uniq | tr '\n' '\0' | (cd "$files" && xargs -0 mkdir -p)
	set --
	while IFS= read -r path; do
		if [ $# != 0 ] && { [ "${path%/*}" != "${1%/*}" ] || [ $# = 500 ]; }; then
			link_or_copy "$@"
			set --
		fi
		set -- "$@" "$path"
	done <"$temp/new"
	link_or_copy "$@"
}

# Takes files of one folder.
link_or_copy() {
	destination=$files/${1%/*}/
	! ln "$@" "$destination" || return 0
	for each; do
		shift
		[ -f "$files/$each" ] || set -- "$@" "$each"
	done
	[ $# != 0 ] || return 0
	spend "$@"
	mkdir -p "$temp/copies"
	cp -p "$@" "$temp/copies/"
	mv -f "$temp/copies"/* "$destination"
}

# Takes a state. Prints "STATUS SAVED_HEAD CURRENT_HEAD PATH" for each of its repositories. A repository is lost if
# it is gone, or if it no longer has the commit that was checked out. repair.sh has the other statuses.
check_repositories() {
	state=$store/history/$1 copy=$work/saved
	trap remove_work_dir EXIT
	mkdir -p "$copy"
	(cd "$copy" && tar -xf "$state.tar") 2>/dev/null || :
	[ ! -f "$store/history/$1.heads" ] || while read -r head _ _ _ _ _ _ path; do
		path=${path#.} && path=${path%//}
		status=present now=$(head_of "$path")
		if ! exists "$path"; then
			status=lost
		elif [ -d "$path" ] && [ "$path" != "${path#"$root"/}" ]; then
			case $head in
			broken | "$now") ;;
			unborn) [ "$now" != broken ] || status=lost ;;
			*) users_git --git-dir="$path" cat-file -e "$head" || status=lost ;;
			esac
			[ "$status" = lost ] || [ "$now" = broken ] || status=$(damage)
		fi
		print_list "$status $head $now $path"
	done <"$store/history/$1.heads"
	next_section
}

# restore_repositories STATE "STATUS PATH"...: whatever is in the place of a lost git folder is moved into it.
restore_repositories() {
	state=$store/history/$1 copy=$staging_dir/$staging_prefix
	shift
	mkdir "$copy"
	(umask 022 && cd "$copy" && tar -xpf "$state.tar")
	(umask 022 && cd "${state%/*}/files" && { cp -Rl . "$copy/" 2>/dev/null || cp -Rf . "$copy/"; })
	while read -r _ mode user group _ _ _ saved; do
		saved=${saved#.} && saved=${saved%//}
		for each; do
			status=${each%% *} path=${each#* }
			[ "$path" != "$saved" ] || restore_repository 2>>"$work/errors" || record_failure "${path#"$root"/}"
		done
	done <"$state.heads"
}

restore_repository() {
	if [ -d "$copy$path" ]; then
		mkdir -p "$copy$path/objects" "$copy$path/refs"
		find "$copy$path" -type d -exec chmod "$(printf %o $((0x$mode & 07777)))" {} +
		chown -Rh "$user:$group" "$copy$path" 2>/dev/null || :
	fi
	enter "${path%/*}" || return
	if [ "$status" != lost ]; then
		enter "$path" && (repair_repository)
	elif exists "$path"; then
		aside=$staging_prefix${work##*/}.git
		mv "$path" "$aside" && mv "$copy$path" "$path" && mv "$aside" "$path/shellquay-replaced"
	else
		mv "$copy$path" "$path"
	fi
}
