# Taking a snapshot: `scan` finds what changed, and `keep` stores what the server then picks.
#
# There are no locks. A scan works on its own copy of the last finished scan's folder, and takes
# that one's place by renaming the file scans/$scope, which names it.
#
# Each folder has a placeholder in the index. That records empty folders, and makes git walk into
# nested repositories as it does into any folder that it has entries for.

scan() {
	create_store
	enter_workspace
	last=none
	[ "$from_scratch" = 1 ] || [ ! -f "$store/scans/$scope" ] || read -r last <"$store/scans/$scope" || :
	last=$store/work/${last:-none}
	checks=
	if [ -f "$last/tree" ] && [ ! -s "$last/recent" ]; then start_checks "$@"; fi
	list_checkpoints
	next_section
	if checks_pass && cat "$last/tree" "$last/manifest" 2>/dev/null; then return; fi
	next_section
	trap discard_work EXIT
	find_changes "$@"
	trap - EXIT
}

# The two halves of `git status`, and the modes of the folders, which git doesn't watch.
start_checks() {
	export GIT_INDEX_FILE="$last/index"
	git diff-files --quiet 2>/dev/null &
	checks=$!
	{ not_indexed "$@" || echo failed; } 2>/dev/null | cmp -s - "$last/skipped" &
	checks="$checks $!"
	describe <"$last/watched" | cmp -s - "$last/seen" &
	checks="$checks $!"
}

checks_pass() {
	[ -n "$checks" ] || return
	for check in $checks; do wait "$check" || return; done
}

find_changes() {
	export GIT_INDEX_FILE="$work/index"
	mkdir -p "$work"
	if ! cp -p "$last/index" "$last/recent" "$last/folders" "$last/manifest" "$work/" 2>/dev/null; then
		rm -f "$work/index"
		list recent
		list manifest
		list folders .
	fi
	date +%s
	next_section

	# What may have changed leaves the index. If it is still there, it is found as something new.
	git diff-files -z --name-only >"$work/dropped"
	cat "$work/recent" >>"$work/dropped"
	forget dropped
	discover "$@"
	if cat "$work/dropped" "$work/found" | tr '\0' '\n' | grep '\.gitignore$' >/dev/null; then
		indexed_but_ignored "$@" >"$work/ignored"
		forget ignored
		cat "$work/ignored" >>"$work/dropped"
	fi

	examine <"$work/found" >"$work/found.stat"
	for file in manifest dropped found folders discovered; do
		cat "$work/$file"
		next_section
	done
	cat "$work/folders" "$work/discovered" | examine
	cat "$work/found.stat"
}

forget() { [ ! -s "$work/$1" ] || git update-index -z --force-remove --stdin <"$work/$1"; }

# List the new files in `found` and the new folders in `discovered`, one level at a time.
discover() {
	list discovered
	list level
	while :; do
		not_indexed "$@" >"$work/found"
		[ -s "$work/found" ] || return 0
		[ $(($(tr -cd '\0' <"$work/found" | wc -c))) -le "$max_files" ] ||
			die "The workspace has over $max_files new files. Narrow it with paths or checkpoint_ignores."
		mv -f "$work/level" "$work/level.before"
		xargs -0 sh -c 'for p; do case $p in */) printf "%s\0" "${p%/}" ;; esac; done' sh \
			<"$work/found" >"$work/level"
		if [ ! -s "$work/level" ] || cmp -s "$work/level" "$work/level.before"; then return; fi
		cat "$work/level" >>"$work/discovered"
		: "${nothing:=$(git hash-object -w --stdin)}"
		xargs -0 printf "100644 $nothing\\t%s/$placeholder\\0" <"$work/level" |
			git update-index -z --index-info
	done
}

# As `describe`, with a line "! PATH//" for each that can't be read. To stat, "-" means its input.
examine() {
	xargs -0 sh -c '
		for p; do
			[ "$p" != - ] || '"$stat"' ./-
			if [ -d "$p" ]; then [ -r "$p" ] && [ -x "$p" ]; else [ -r "$p" ]; fi ||
				[ -h "$p" ] || printf "! ./%s//\n" "$p"
		done
		'"$stat"' -- "$@"' sh 2>/dev/null || :
}

# Takes the folders that can't be read: git would go on believing its old entries for their files.
keep() {
	trap discard_work EXIT
	enter_workspace
	export GIT_INDEX_FILE="$work/index"
	if [ $# != 0 ]; then
		git ls-files -z -- "$@" >"$work/hidden"
		forget hidden
		for folder; do
			git update-index --add --cacheinfo 100644 "$(git hash-object -w --stdin)" "$folder/$placeholder"
		done
	fi
	forget gone
	[ ! -s "$work/marked" ] || git update-index -z --assume-unchanged --stdin <"$work/marked"
	if [ -s "$work/added" ]; then
		add_files
		# If any changed since the scan, the manifest may be behind the index, so look again next time.
		examine <"$work/found" | cmp -s - "$work/found.stat" || cp "$work/added" "$work/recent"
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

# Many files go straight into packs, which is far quicker than syncing an object for each.
# Older git would make a pack of every file.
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

# record ID MESSAGE SAME_TREE TIDY EXPIRED_ID...: make $tree a checkpoint, unless it is SAME_TREE.
record() {
	[ "$tree" != "$3" ] || return 0
	commit=$(git commit-tree -m "$2" "$tree")
	git update-ref "refs/checkpoints/$1" "$commit"
	untidy=$4
	shift 4
	[ $# = 0 ] || printf 'delete refs/checkpoints/%s\n' "$@" | git update-ref --stdin 2>/dev/null || :
	[ "$untidy" = 0 ] || tidy >/dev/null 2>&1 || :
}

# Other scans go first, as they may rely on objects that no checkpoint holds.
# A day's grace protects what is being written meanwhile.
tidy() {
	cd "$store" || return
	unset GIT_INDEX_FILE GIT_WORK_TREE
	find scans -type f ! -name "$scope" -exec rm -f {} +
	find work -mindepth 1 -maxdepth 1 -mmin +1440 ! -name "$(cat "scans/$scope")" -exec rm -rf {} +
	find . -maxdepth 3 -name '*.lock' -mmin +60 -exec rm -f {} +
	nice git gc --quiet --prune=1.day.ago &
}
