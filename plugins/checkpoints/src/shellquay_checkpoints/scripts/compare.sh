# Collects the information needed to plan a restore. Nothing here writes to the workspace.

show_manifest() { git cat-file blob "$1:$placeholder"; }

show_tree() {
	show_manifest "$1"
	next_section
	git ls-tree -r -z "$1"
	next_section
}

start_comparison() {
	trap remove_work_dir EXIT
	mkdir -p "$work/rules"
	enter_workspace
}

# Takes pairs of trees. Prints each pair's manifests and changes, or nothing for a pair that has been pruned.
show_changes() {
	while [ $# != 0 ]; do
		show_manifest "$1" 2>/dev/null || :
		next_section
		show_manifest "$2" 2>/dev/null || :
		next_section
		git diff-tree -r -z --no-renames "$1" "$2" 2>/dev/null || :
		next_section
		shift 2
	done
}

# Print the entries in the list `extra-paths` that the target checkpoint excludes: first with its .gitignore files,
# then with its patterns for ignored files.
ignored_by_target() (
	cd "$work/rules"
	export GIT_WORK_TREE="$PWD" GIT_INDEX_FILE="$work/rules.index"
	git update-index -z --index-info <"$work/ignore-files"
	git checkout-index --all
	GIT_INDEX_FILE=$work/extra-paths.index
	git update-index -z --index-info <"$work/extra-paths"
	with_target_patterns indexed_but_ignored --exclude-per-directory=.gitignore
	next_section
	with_target_patterns_for_ignored indexed_but_ignored
	next_section
)

# Print the paths that the current snapshot (tree $1) excludes, up to 64 KiB of them.
ignored_by_current() {
	export GIT_INDEX_FILE="$work/index"
	git read-tree "$1"
	if [ "$copies_ignored" = 1 ]; then list=not_indexed_even_if_ignored; else list=not_indexed; fi
	"$list" --ignored 2>/dev/null | head -c 65536
	next_section
}

list_clones() {
	ls "$store/clones" 2>/dev/null || :
	next_section
}

# Print the workspace's files that this user's processes have open, one on each line.
open_files() {
	if [ -d /proc/self/fd ]; then
		ls -l /proc/[0-9]*/fd/ | sed -n 's/^[^>]*> //p'
	else
		lsof -nP -Fn | sed -n 's/^n//p'
	fi 2>/dev/null | grep -F "$root/" | sort -u
	next_section
}

# Print a patch from the entries in the list `before` to those in `after`, up to $1 bytes.
show_patch() {
	for side in before after; do
		export GIT_INDEX_FILE="$work/$side.index"
		git update-index -z --index-info <"$work/$side"
		git write-tree >"$work/$side.tree"
	done
	git -c core.quotePath=false diff-tree -r -p --no-renames "$(cat "$work/before.tree")" "$(cat "$work/after.tree")" |
		head -c "$1"
}

existing_paths() {
	for path; do
		if exists "./$path"; then print_list "$path"; fi
	done
	next_section
}

# Takes FOLDER LENGTH pairs, where LENGTH is the size of `find` output if the folder has only saved files. Prints
# the folders whose output has a different size.
folders_with_unsaved_files() {
	while [ $# != 0 ]; do
		length=$({ find "./$1" -print0 2>/dev/null || echo failed; } | head -c $(($2 + 1)) | wc -c)
		[ $((length)) = "$2" ] || print_list "$1"
		shift 2
	done
	next_section
}
