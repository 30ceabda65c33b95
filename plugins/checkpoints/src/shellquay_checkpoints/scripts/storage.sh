# Measures and frees the storage.
#
# A store's file `usage` has its measured size in KiB, then +SIZE for each addition since. An addition is recorded
# before it is written, so that what a failed snapshot leaves behind counts too.

report_space() {
	df -Pk "$store" | tail -n 1
	for each in "$storage"/*/HEAD; do [ -f "${each%/*}/usage" ] || echo unknown; done
	cat "$storage"/*/usage 2>/dev/null || :
}

# A snapshot and `collect_now` each announce themselves before they look for the other.
begin_writing() {
	echo $$ >"$work/pid"
	while read_line "$store/collecting" && is_running "$line" && [ -n "$(find "$store/collecting" -mmin -30)" ]; do
		sleep 1
	done
	echo "+$added_kb" >>"$store/usage"
	: >"$store/garbage"
}

is_being_written() {
	for file in "$store"/work/*/pid "$store/restoring"; do
		read_line "$file"
		! is_running "${line%% *}" || return 0
	done
	false
}

# in_store KEY COMMAND...
in_store() (
	store=$storage/$1
	shift
	open_store
	cd "$store" 2>/dev/null || exit 0
	"$@"
)

# Print six sections for each store: key, workspace, size and flags, checkpoints, kept ids, and old reflinks.
list_stores() {
	for each in "$storage"/*/HEAD; do
		each=${each%/*}
		[ ! -O "$each" ] || [ ! -f "$each/workspace" ] || in_store "${each##*/}" describe_store
	done
	df -Pk "$storage" 2>/dev/null | tail -n 1
}

describe_store() {
	forget_expired_pins
	printf %s "${store##*/}"
	next_section
	cat workspace
	next_section
	size=$(($(du -sk . 2>/dev/null | cut -f 1) - $(shared_kb)))
	{ echo "$size" >usage; } 2>/dev/null || :
	echo "$size"
	[ ! -f garbage ] || echo garbage
	[ -z "$(ls running 2>/dev/null)" ] || echo running
	next_section
	list_checkpoints
	next_section
	ls kept 2>/dev/null || :
	next_section
	[ ! -d clones ] || list_old_clones
	next_section
}

# Print "NAME needed" or "NAME expendable" for each reflink whose file has changed since.
list_old_clones() {
	current=$(cat work/*/manifest 2>/dev/null | clone_names)
	needed=$({ ls kept 2>/dev/null || : && ls -t refs/checkpoints | head -n 2; } |
		sed "s|.*|refs/checkpoints/&:$placeholder|" | git cat-file --batch | clone_names)
	ls clones | grep -vxF "${current:-none}" | while read -r name; do
		case $needed in *"$name"*) echo "$name needed" ;; *) echo "$name expendable" ;; esac
	done
}

clone_names() { grep -o '[0-9a-f]*\(_[0-9.]*\)\{5\}' | sort -u; }
remove_clones() { cd clones && rm -f -- "$@"; }

# The space that the store shares with the workspace: objects that are also linked from outside, and reflinks.
shared_kb() {
	{
		find history -type f -links +1 -exec ls -lniks {} + || :
		du -sk clones | awk '{ print "clones", $1, "-", 2 }'
	} 2>/dev/null | awk '
		{ size[$1] = $2; links[$1] = $4; seen[$1]++ }
		END { for (inode in size) if (links[inode] > seen[inode]) total += size[inode]; printf "%d\n", total }'
}

# remove_unused MINUTES: remove what nothing refers to, and is older than that. Only this scope's cached scan is
# kept, if the store has one.
remove_unused() {
	age=
	[ "$1" = 0 ] || age="-mmin +$1"
	for file in scans/*; do [ "$file" = "scans/$scope" ] || rm -f "$file" "refs/$file"; done
	read_line "scans/$scope"
	find work -mindepth 1 -maxdepth 1 -mmin +$(($1 + 10)) ! -name "$line" -exec rm -rf {} +
	find . -maxdepth 3 -name '*.lock' -mmin +60 -exec rm -f {} +
	[ -z "$(find log -size +1000)" ] || mv -f log log.old
	[ -d history ] || [ -d clones ] || return 0
	used=used.$$
	git for-each-ref --format="%(refname):$placeholder" >"$used.refs"
	git cat-file --batch <"$used.refs" >"$used"
	list_checkpoints >>"$used"
	cat work/*/state work/*/manifest >>"$used" 2>/dev/null || :
	for path in clones/* history/*/*.tar history/*; do
		name=${path#*/}
		if [ -e "$path" ] && ! grep -qF "${name%.tar}" "$used" && [ -n "$(find "$path" -prune $age)" ]; then
			rm -rf "$path" "${path%.tar}.heads"
		fi
	done
	rm -f "$used" "$used.refs"
}

# Only what is over a day old is removed, which protects snapshots that are in progress.
collect_in_background() {
	cd "$store" || return
	unset GIT_INDEX_FILE GIT_WORK_TREE
	(
		remove_unused 1440
		nice git gc --quiet --prune=1.day.ago
	) &
}

# Takes the ids of checkpoints to delete, and frees all unused space. A store that is being written is left for later.
collect_now() {
	drop_checkpoints "$@"
	echo $$ >collecting
	trap 'rm -f "$store/collecting"' EXIT
	! is_being_written || return 0
	if [ "$store" != "${work%/work/*}" ] && [ -z "$(list_checkpoints)$(ls running 2>/dev/null)" ]; then
		remove_store
		return
	fi
	rm -f garbage
	remove_unused 0
	git prune --expire=now
	set -- objects/pack/*.pack
	[ ! -f "$1" ] || git repack -a -d -q -n --window=0 || :
}

remove_store() {
	rm -f "$store/HEAD"
	rm -rf "$store"
}

free_store() {
	! is_being_written || die "A snapshot or restore of $(cat workspace) is running. Try again."
	remove_store
}
