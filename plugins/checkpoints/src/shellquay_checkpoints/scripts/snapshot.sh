# Takes a snapshot in two steps: `scan` reports what changed, and `store_snapshot` stores the files that the server
# selects from that report.
#
# No locks are needed. Each scan works on its own copy of the last completed scan's folder. The file scans/$scope
# names that folder, and a scan that completes replaces the file atomically.
#
# The index has a placeholder file for each folder. This records empty folders. It also makes git descend into
# nested repositories, because git descends into any folder that has index entries.

scan() {
	create_store
	enter_workspace
	last=none
	[ "$from_scratch" = 1 ] || [ ! -f "$store/scans/$scope" ] || read -r last <"$store/scans/$scope" || :
	last=$store/work/${last:-none}
	checks=
	if [ -f "$last/tree" ] && [ ! -s "$last/recent" ]; then start_unchanged_checks "$@"; fi
	list_checkpoints
	next_section
	if is_unchanged && cat "$last/tree" "$last/manifest" 2>/dev/null; then return; fi
	next_section
	trap remove_work_dir EXIT
	find_changes "$@"
	trap - EXIT
}

# The fast path for an unchanged workspace. Three checks run in parallel: for modified files, for untracked files,
# and for changes to the folders' modes, which git doesn't track.
start_unchanged_checks() {
	export GIT_INDEX_FILE="$last/index"
	git diff-files --quiet 2>/dev/null &
	checks=$!
	{ not_indexed "$@" || echo failed; } 2>/dev/null | cmp -s - "$last/skipped" &
	checks="$checks $!"
	stat_paths <"$last/watched" | cmp -s - "$last/seen" &
	checks="$checks $!"
}

is_unchanged() {
	[ -n "$checks" ] || return
	for check in $checks; do wait "$check" || return; done
}

find_changes() {
	export GIT_INDEX_FILE="$work/index"
	mkdir -p "$work"
	if ! cp -p "$last/index" "$last/recent" "$last/folders" "$last/manifest" "$work/" 2>/dev/null; then
		rm -f "$work/index"
		write_list recent
		write_list manifest
		write_list folders .
	fi
	date +%s
	next_section

	# Remove every file that may have changed from the index. Those that still exist are then found as new files.
	git diff-files -z --name-only >"$work/unindexed"
	cat "$work/recent" >>"$work/unindexed"
	remove_from_index unindexed
	find_new_paths "$@"
	if cat "$work/unindexed" "$work/found" | tr '\0' '\n' | grep '\.gitignore$' >/dev/null; then
		indexed_but_ignored "$@" >"$work/ignored"
		remove_from_index ignored
		cat "$work/ignored" >>"$work/unindexed"
	fi

	stat_and_check_readable <"$work/found" >"$work/found.stat"
	for file in manifest unindexed found folders new-folders; do
		cat "$work/$file"
		next_section
	done
	cat "$work/folders" "$work/new-folders" | stat_and_check_readable
	cat "$work/found.stat"
}

remove_from_index() { [ ! -s "$work/$1" ] || git update-index -z --force-remove --stdin <"$work/$1"; }

# Write the new files to the list `found` and the new folders to `new-folders`, descending one level at a time.
find_new_paths() {
	write_list new-folders
	write_list level
	while :; do
		not_indexed "$@" >"$work/found"
		[ -s "$work/found" ] || return 0
		[ $(($(tr -cd '\0' <"$work/found" | wc -c))) -le "$max_files" ] ||
			die "The workspace has over $max_files new files. Narrow it with paths or checkpoint_ignores."
		mv -f "$work/level" "$work/level.before"
		xargs -0 sh -c 'for p; do case $p in */) printf "%s\0" "${p%/}" ;; esac; done' sh \
			<"$work/found" >"$work/level"
		if [ ! -s "$work/level" ] || cmp -s "$work/level" "$work/level.before"; then return; fi
		cat "$work/level" >>"$work/new-folders"
		: "${empty_blob:=$(git hash-object -w --stdin)}"
		xargs -0 printf "100644 $empty_blob\\t%s/$placeholder\\0" <"$work/level" |
			git update-index -z --index-info
	done
}

# Like `stat_paths`, but also prints "! PATH//" for each unreadable path. A file named "-" is passed as "./-",
# because stat treats "-" as stdin.
stat_and_check_readable() {
	xargs -0 sh -c '
		for p; do
			[ "$p" != - ] || '"$stat"' ./-
			if [ -d "$p" ]; then [ -r "$p" ] && [ -x "$p" ]; else [ -r "$p" ]; fi ||
				[ -h "$p" ] || printf "! ./%s//\n" "$p"
		done
		'"$stat"' -- "$@"' sh 2>/dev/null || :
}

# Takes the unreadable folders as arguments. Their files are removed from the index, because git can't tell whether
# they have changed.
store_snapshot() {
	trap remove_work_dir EXIT
	enter_workspace
	export GIT_INDEX_FILE="$work/index"
	if [ $# != 0 ]; then
		git ls-files -z -- "$@" >"$work/unreadable"
		remove_from_index unreadable
		for folder; do
			git update-index --add --cacheinfo 100644 "$(git hash-object -w --stdin)" "$folder/$placeholder"
		done
	fi
	remove_from_index removed-placeholders
	[ ! -s "$work/new-placeholders" ] || git update-index -z --assume-unchanged --stdin <"$work/new-placeholders"
	if [ -s "$work/added" ]; then
		add_files
		# If a file changed since the scan, the manifest may not match the index, so make the next scan read them again.
		stat_and_check_readable <"$work/found" | cmp -s - "$work/found.stat" || cp "$work/added" "$work/recent"
	fi
	if [ -n "$manifest" ]; then
		printf '%s' "$manifest" >"$work/manifest"
		blob=$(git hash-object -w --stdin <"$work/manifest")
		git update-index --add --cacheinfo 100644 "$blob" "$placeholder" --assume-unchanged "$placeholder"
	fi
	printf '%s' "$seen" >"$work/seen"
	tree=$(git write-tree)
	echo "$tree" >"$work/tree"
	trap - EXIT

	before=
	[ ! -f "$store/scans/$scope" ] || read -r before <"$store/scans/$scope" || :
	echo "${work##*/}" >"$work/name"
	mv -f "$work/name" "$store/scans/$scope"
	[ -z "$before" ] || rm -rf "$store/work/$before"
}

# When there are many files, write them directly to packs, which is much faster than syncing one object per file.
# This needs git 2.38: older versions would create one pack per file.
add_files() {
	packing=
	if [ $(($(wc -c <"$work/added"))) -gt 4096 ]; then
		case $(git --version) in
		*' '1.* | *' '2.?.* | *' '2.[12]?.* | *' '2.3[0-7].*) ;;
		*) packing='-c core.bigFileThreshold=0 -c pack.compression=1' ;;
		esac
	fi
	xargs -0 git $packing update-index --add --remove --replace -- <"$work/added"
}

# record_checkpoint ID MESSAGE SAME_TREE RUN_GC EXPIRED_ID...
#
# Commit $tree as a checkpoint and delete the expired ones. Do nothing if $tree equals SAME_TREE.
record_checkpoint() {
	[ "$tree" != "$3" ] || return 0
	commit=$(git commit-tree -m "$2" "$tree")
	git update-ref "refs/checkpoints/$1" "$commit"
	run_gc=$4
	shift 4
	[ $# = 0 ] || printf 'delete refs/checkpoints/%s\n' "$@" | git update-ref --stdin 2>/dev/null || :
	[ "$run_gc" = 0 ] || collect_garbage >/dev/null 2>&1 || :
}

# Delete other scopes' cached scans first, because they may refer to objects that no checkpoint keeps alive. Only
# objects older than a day are pruned, which protects snapshots that are in progress.
collect_garbage() {
	cd "$store" || return
	unset GIT_INDEX_FILE GIT_WORK_TREE
	find scans -type f ! -name "$scope" -exec rm -f {} +
	find work -mindepth 1 -maxdepth 1 -mmin +1440 ! -name "$(cat "scans/$scope")" -exec rm -rf {} +
	find . -maxdepth 3 -name '*.lock' -mmin +60 -exec rm -f {} +
	nice git gc --quiet --prune=1.day.ago &
}
