# Takes a snapshot in two steps: `scan` reports what changed, and `store_snapshot` stores the files that the server
# selects from that report.
#
# Snapshots don't lock each other out. Each scan works on its own copy of the last completed scan's folder. The file
# scans/$scope names that folder, and a scan that completes replaces the file atomically.
#
# The index has a placeholder file for each folder. This records empty folders. It also makes git descend into
# nested repositories, because git descends into any folder that has index entries.

scan() {
	enter_workspace
	line=
	[ "$from_scratch" = 1 ] || read_line "$store/scans/$scope"
	last=$store/work/${line:-none}
	listings= compared=
	trap remove_work_dir EXIT
	mkdir -p "$work"
	[ ! -f "$last/state" ] || start_listings
	list_checkpoints
	next_section
	if is_unchanged && { read -r tree repositories <"$last/state" && cat "$last/state" "$last/manifest"; } 2>/dev/null; then
		log_state
		return
	fi
	next_section
	find_changes
	trap - EXIT
}

# Compare the workspace with the last scan, in parallel: for modified files, for new files, for changes that git
# doesn't notice, such as a folder's mode, and for changes to the user's repositories. In a large workspace this is
# most of a snapshot's work, so `find_changes` goes on from these lists.
start_listings() {
	export GIT_INDEX_FILE="$last/index"
	git diff-files -z --name-only >"$work/unindexed" 2>/dev/null &
	listings=$!
	not_indexed >"$work/found" 2>/dev/null &
	listings="$listings $!"
	new_ignored_paths "$last" >"$work/found-ignored" 2>/dev/null &
	listings="$listings $!"
	stat_paths <"$last/watched" | cmp -s - "$last/seen" &
	compared=$!
	if [ -s "$last/repositories" ] || [ -s "$last/git-index" ]; then
		git_fingerprint "$last" | cmp -s - "$last/fingerprint" &
		compared="$compared $!"
	fi
}

# Leaves $listings empty unless their lists are complete.
is_unchanged() {
	same=1
	for each in $listings; do wait "$each" || listings=; done
	for each in $compared; do wait "$each" || same=; done
	[ -n "$listings" ] && [ -n "$same" ] && [ ! -s "$work/unindexed" ] && [ ! -f "$last/unsettled" ] &&
		{ [ "$retry" = 0 ] || [ ! -f "$last/partial" ]; } &&
		same_list "$work/found" "$last/skipped" && same_list "$work/found-ignored" "$last/skipped-ignored"
}

same_list() { { [ ! -s "$1" ] && [ ! -s "$2" ]; } || cmp -s "$1" "$2"; }

# In the folders that `data-folders` lists, names such as `target` don't mean build output. Paths may repeat.
new_ignored_paths() {
	[ "$copies_ignored" = 1 ] || return 0
	not_indexed_even_if_ignored --exclude-from="$1/crowded" || return
	[ ! -s "$1/data-folders" ] ||
		with_patterns xargs -0 git ls-files -z --others --directory --exclude-from="$1/crowded" <"$1/data-folders"
}

# List the outermost folders in which git ignores everything, apart from build folders. Fail if nothing is new.
find_data_folders() (
	export GIT_INDEX_FILE="$work/data.index"
	cat "$work/folders" "$work/new-folders" | tr '\n\0' '\1\n' | grep -vx '\.' | tr '\n' '\0' >"$work/data-candidates"
	add_placeholders data-candidates any-name
	with_patterns_for_ignored indexed_but_ignored >"$work/generated"
	remove_from_index generated
	indexed_but_ignored --exclude-per-directory=.gitignore | tr '\0' '\n' | sed 's|any-name$||' | sort |
		while IFS= read -r folder; do
			case $folder in "${outer:-/}"*) ;; *) outer=$folder && print_list "./$folder" ;; esac
		done >"$work/data-folders.new"
	rm -f "$GIT_INDEX_FILE" "$work/data-candidates" "$work/generated"
	! cmp -s "$work/data-folders.new" "$work/data-folders" && mv -f "$work/data-folders.new" "$work/data-folders"
)

find_changes() {
	export GIT_INDEX_FILE="$work/index"
	carried='recent folders manifest seen crowded data-folders forced tracked narrowed git-index fingerprint state'
	if ! (cd "$last" && cp -p index $carried "$work/") 2>/dev/null; then
		listings=
		rm -f "$work/index"
		for name in $carried; do write_list "$name"; done
		write_list folders .
	fi
	date +%s
	next_section
	stat_and_check_readable <"$work/folders" >"$work/folders.stat" &
	folders_job=$!
	report_space
	next_section

	# Remove every file that may have changed from the index. Those that still exist are then found as new files.
	[ -n "$listings" ] || git diff-files -z --name-only >"$work/unindexed"
	cat "$work/recent" >>"$work/unindexed"
	remove_from_index unindexed
	write_list new-folders
	find_new_paths
	rules_changed=
	if [ -s "$work/state" ] && cat "$work/unindexed" "$work/found" | tr '\0' '\n' | grep '\.gitignore$' >/dev/null; then
		rules_changed=1
		with_patterns indexed_but_ignored --exclude-per-directory=.gitignore >"$work/ignored"
		remove_from_index ignored
		cat "$work/ignored" >>"$work/unindexed"
		[ ! -s "$work/ignored" ] || find_new_paths
	fi
	if [ "$copies_ignored" = 1 ] && { [ -s "$work/new-folders" ] || [ "$rules_changed" ]; } && find_data_folders; then
		find_new_paths
	fi
	find_repositories
	find_tracked_files

	sort -zu "$work/found" "$work/found-ignored" "$work/tracked" "$work/forced" >"$work/examined"
	stat_and_check_readable <"$work/examined" >"$work/examined.stat"
	next_section >"$work/separator"
	set --
	for file in manifest seen unindexed found found-ignored tracked narrowed forced folders new-folders; do
		set -- "$@" "$work/$file" "$work/separator"
	done
	cat "$@"
	wait "$folders_job"
	cat "$work/folders.stat"
	{ cat "$work/new-folders" && parents_of_tracked_files; } | stat_and_check_readable
	cat "$work/examined.stat"
}

remove_from_index() { [ ! -s "$work/$1" ] || git update-index -z --force-remove --stdin <"$work/$1"; }

# Write the new files to the lists `found` and `found-ignored`, and add the new folders to `new-folders`, descending
# one level at a time. A file that is only in `found-ignored` is ignored by git.
find_new_paths() {
	write_list level
	while :; do
		list_new_paths
		[ -s "$work/found" ] || [ -s "$work/found-ignored" ] || return 0
		sort -zu "$work/found" "$work/found-ignored" >"$work/both"
		tr '\0' '\n' <"$work/both" | grep '/$' >/dev/null || return 0
		[ $(($(tr -cd '\0' <"$work/both" | wc -c))) -le "$max_files" ] ||
			die "The workspace has over $max_files new files. Narrow it with paths or checkpoint_ignores."
		mv -f "$work/level" "$work/level.before"
		xargs -0 sh -c 'for p; do case $p in */) printf "%s\0" "${p%/}" ;; esac; done' sh \
			<"$work/both" >"$work/level"
		if [ ! -s "$work/level" ] || cmp -s "$work/level" "$work/level.before"; then return; fi
		cat "$work/level" >>"$work/new-folders"
		add_placeholders level
	done
}

# The first time, the lists from `start_listings` lack only the files that have been removed from the index since.
list_new_paths() {
	if [ -z "$listings" ] || [ $(($(wc -c <"$work/unindexed"))) -gt 4096 ] || grep -qF "$placeholder" "$work/unindexed"; then
		new_ignored_paths "$work" >"$work/found-ignored" &
		not_indexed >"$work/found"
		wait $!
	elif [ -s "$work/unindexed" ]; then
		xargs -0 printf './%s\0' <"$work/unindexed" >"$work/pathspecs"
		among_input new_ignored_paths "$work" <"$work/pathspecs" >>"$work/found-ignored" &
		among_input not_indexed <"$work/pathspecs" >>"$work/found"
		wait $!
	fi
	listings=
}

# add_placeholders LIST [NAME]
add_placeholders() {
	[ -s "$work/$1" ] || return 0
	: "${empty_blob:=$(git hash-object -w --stdin)}"
	xargs -0 printf "100644 $empty_blob\\t%s/${2:-$placeholder}\\0" <"$work/$1" | git update-index -z --index-info
}

# List the tracked files that the patterns exclude in `tracked`, and those that the session excludes in `narrowed`.
find_tracked_files() {
	users_git rev-parse --git-path index >"$work/git-index" || :
	git_fingerprint "$work" >"$work/fingerprint.new"
	[ -n "$rules_changed" ] || ! cmp -s "$work/fingerprint" "$work/fingerprint.new" || return 0
	read_line "$work/git-index"
	if [ "$line" = .git/index ] && [ "$(cat "$work/repositories")" = ".$root/.git" ] &&
		list_excluded tracked_but_ignored; then
		return
	fi
	# Several repositories, or part of one, need an index with paths relative to the workspace, which is slower.
	(
		export GIT_INDEX_FILE="$work/tracked.index"
		tracked_entries | git update-index -z --index-info 2>/dev/null
		list_excluded indexed_but_ignored
		rm -f "$GIT_INDEX_FILE"
	)
}

list_excluded() {
	with_patterns "$1" --exclude-per-directory=.gitignore >"$work/tracked" || return
	[ ! -s "$work/tracked" ] || with_narrowing_patterns "$1" >"$work/narrowed"
}

tracked_but_ignored() { users_git -c core.ignoreCase=false --work-tree=. ls-files -z --cached --ignored "$@"; }

# Print index entries for what the workspace's repository and the nested ones track. Only their paths matter.
tracked_entries() {
	[ -s "$work/git-index" ] || [ -s "$work/repositories" ] || return 0
	: "${empty_blob:=$(git hash-object -w --stdin </dev/null)}"
	{ printf '%s\n' ".$root/.git" && grep -vxF ".$root/.git" "$work/repositories"; } | while IFS= read -r path; do
		case $path in ".$root"/*) folder=${path#".$root/"} && folder=${folder%.git} ;; *) continue ;; esac
		prefix=$(printf %s "$folder" | sed 's/[%\\]/&&/g')
		users_git -C "./$folder" ls-files -z | xargs -0 printf "100644 $empty_blob\\t$prefix%s\\0"
	done
}

parents_of_tracked_files() {
	[ -s "$work/tracked" ] || [ -s "$work/forced" ] || return 0
	cat "$work/tracked" "$work/forced" | xargs -0 sh -c '
		for p; do
			[ "${p%/*}" != "${previous-}" ] || continue
			previous=${p%/*}
			while [ "$p" != "${p%/*}" ]; do p=${p%/*} && printf "%s\0" "$p"; done
		done' sh | sort -zu
}

# Print the files that git tracks, then those of them that differ from the last commit. The store's configuration
# is used to compare files, because the repository's could name a filter program.
list_committed() {
	enter_workspace
	users_git ls-files -z --recurse-submodules || :
	next_section
	read_line "$work/git-index"
	[ -z "$line" ] || GIT_INDEX_FILE=$line git diff-files -z --name-only --ignore-submodules 2>/dev/null || :
	users_git diff-index -z --cached --name-only --relative HEAD || users_git ls-files -z || :
}

# Takes NAME PATH pairs. Prints the names that are now in the folder `clones`, or "unsupported".
clone_files() {
	enter_workspace
	mkdir -p "$store/clones"
	while [ $# != 0 ]; do
		if [ ! -f "$store/clones/$1" ]; then
			if ! clone "./$2" "$work/clone"; then
				rm -f "$work/clone"
				! matches_clone "$1" "$2" || { print_list unsupported && return; }
			elif matches_clone "$1" "$2"; then
				mv -f "$work/clone" "$store/clones/$1"
				echo "+$(du -k "$store/clones/$1" | cut -f 1)" >>"$store/usage"
			fi
		fi
		[ ! -f "$store/clones/$1" ] || print_list "$1"
		shift 2
	done
	rm -f "$work/clone"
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
# they have changed. Sets $tree and $repositories.
store_snapshot() {
	trap remove_work_dir EXIT
	begin_writing
	enter_workspace
	export GIT_INDEX_FILE="$work/index"
	if [ $# != 0 ]; then
		git ls-files -z -- "$@" >"$work/unreadable"
		remove_from_index unreadable
	fi
	remove_from_index removed-placeholders
	add_placeholders missing-placeholders
	[ ! -s "$work/new-placeholders" ] || git update-index -z --assume-unchanged --stdin <"$work/new-placeholders"
	if [ -s "$work/added" ]; then
		add_files
		note_files_that_changed_meanwhile
	fi
	if [ -n "$manifest" ]; then
		printf '%s' "$manifest" >"$work/manifest"
		blob=$(git hash-object -w --stdin <"$work/manifest")
		git update-index --add --cacheinfo 100644 "$blob" "$placeholder" --assume-unchanged "$placeholder"
	fi
	printf '%s' "$seen" >"$work/seen"
	printf '%s' "$crowded" >"$work/crowded"
	tree=$(git write-tree)
	save_repositories
	echo "$tree $repositories" >"$work/state"
	# A state between checkpoints is needed for as long as the checkpoint before it, which $follows names.
	printf "update %s $tree\\n" "refs/scans/$scope" ${follows:+"refs/states/$follows/$tree"} | git update-ref --stdin
	trap - EXIT

	read_line "$store/scans/$scope"
	echo "${work##*/}" >"$work/name"
	mv -f "$work/name" "$store/scans/$scope"
	rm -rf "$work/pid" "$work/examined" "$work/examined.stat" "$work/found" "$work/found-ignored" "$work/both" \
		"$work/added" "$work/folders.stat" ${line:+"$store/work/$line"}
	log_state
}

# For a file that changed since the scan, the manifest may not match the index, so the next scan reads it again.
note_files_that_changed_meanwhile() {
	stat_and_check_readable <"$work/examined" >"$work/after.stat"
	if ! cmp -s "$work/after.stat" "$work/examined.stat"; then
		write_list unsettled
		sort "$work/examined.stat" >"$work/before.stat"
		sort "$work/after.stat" | comm -13 "$work/before.stat" - >"$work/changed.stat"
		if grep -v '^[0-9a-f].*//$' "$work/changed.stat" >/dev/null; then
			cat "$work/added" # A name has a line break.
		else
			cut -d ' ' -f 7- "$work/changed.stat" | sed 's|^\./||; s|//$||' | tr '\n' '\0'
		fi >>"$work/recent"
	fi
	: >"$work/after.stat"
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

# record_checkpoint ID MESSAGE SAME_STATE RUN_GC EXPIRED_ID...
#
# Commit $tree as a checkpoint and delete the expired ones. Do nothing if the snapshot equals SAME_STATE.
record_checkpoint() {
	[ "$tree $repositories" != "$3" ] || return 0
	commit=$(git commit-tree -m "${2%?}, \"repositories\": \"$repositories\"}" "$tree")
	git update-ref "refs/checkpoints/$1" "$commit"
	echo +8 >>"$store/usage"
	run_gc=$4
	shift 4
	drop_checkpoints "$@"
	[ "$run_gc" = 0 ] || collect_in_background >/dev/null 2>&1 || :
}

# pin_checkpoint ID PATH...: print those of the paths that a checkpoint has. If it has them all, keep it for seven days.
pin_checkpoint() {
	id=$1
	shift
	if [ $# = 0 ] || [ $(($(held_paths "$@" | tr -cd '\0' | wc -c))) = $# ]; then
		mkdir -p "$store/kept"
		echo >"$store/kept/$id"
	fi
	[ $# = 0 ] || held_paths "$@"
}

held_paths() { git ls-tree -r -z --name-only --full-tree "refs/checkpoints/$id" -- "$@"; }
